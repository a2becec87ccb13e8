
    -- New IDs on worker {worker}: id BIGINT PRIMARY KEY DEFAULT flakegen_next_id()
    --
    -- All that a database has only once lies in the schema flakegen_ids, so other schemas can be cloned and renamed.
    -- The sequence `word` holds a tick above a count. A call counts it up, and has an ID if the tick is the clock's and
    -- the count is below {capacity}. Otherwise the holder of a lock moves the word, and only to a later tick.
    -- The word is always negative, so that a value such as 1 or max(id) shows that a script has reset it.
    DECLARE
        had_label text;
        old record;
        schemas name[] := ARRAY['flakegen_ids', current_schema()];
        schema name;
        -- The microsecond since the epoch before which a lease or an earlier installation may have used the worker id.
        used_until bigint := {used_until};
    BEGIN
        IF to_regprocedure('flakegen_ids.label()') IS NOT NULL THEN
            had_label := flakegen_ids.label();
        END IF;
        IF split_part(had_label, ' of ', 2) <> '{layout_bits}' THEN
            RAISE 'this database makes IDs as %, and IDs of another layout could repeat those: give that one with --layout', had_label;
        END IF;
        IF to_regnamespace('flakegen_ids') IS NULL THEN
            IF NOT has_database_privilege(current_database(), 'CREATE') THEN
                RAISE 'this role may not create a schema: have the database''s owner run CREATE SCHEMA flakegen_ids AUTHORIZATION %',
                    quote_ident(current_user);
            END IF;
            CREATE SCHEMA flakegen_ids;
        END IF;
        IF to_regclass('flakegen_ids.word') IS NULL THEN
            CREATE SEQUENCE flakegen_ids.word MINVALUE -9223372036854775808 CYCLE;
        END IF;

        -- The planner inlines the functions in plain SQL, so those cost no call.
        CREATE OR REPLACE FUNCTION flakegen_ids.label() RETURNS text LANGUAGE sql IMMUTABLE AS $$
            SELECT text '{label}'
        $$;
        -- The clock, in microseconds since the epoch.
        CREATE OR REPLACE FUNCTION flakegen_ids.micros() RETURNS bigint LANGUAGE sql VOLATILE AS $$
            SELECT (date_part('epoch', clock_timestamp()) * 1000000)::bigint - {epoch}::bigint * 1000
        $$;
        -- A word that was reset counts as older than any other.
        CREATE OR REPLACE FUNCTION flakegen_ids.tick_of(word bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
            SELECT CASE WHEN word < 0 THEN (word >> {count_bits}) + {ticks} ELSE -{ticks_in_second} - 1 END
        $$;
        CREATE OR REPLACE FUNCTION flakegen_ids.id_of(word bigint) RETURNS bigint LANGUAGE sql IMMUTABLE AS $$
            SELECT (((word >> {count_bits}) + {ticks}) << {time_shift}) + {worker_bits} + ((word & {count_mask}) << {sequence_shift})
        $$;

        -- What tells a database from its copies. A standby and pg_upgrade keep these OIDs, and a copy by TEMPLATE has
        -- another first one. A dump may meet the same OIDs in a new cluster, but never both of the others: it
        -- restores `mark` before `word`, and keep_worker_id() creates `mark` after it.
        CREATE OR REPLACE FUNCTION flakegen_ids.oids() RETURNS oid[] LANGUAGE plpgsql STABLE AS $$
        BEGIN
            RETURN ARRAY[(SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database()),
                'flakegen_ids.word'::regclass::oid, 'flakegen_ids.mark'::regclass::oid];
        END $$;

        -- Lets a copy make IDs on the worker id of its original. It runs as its caller, so only the owner can do that.
        CREATE OR REPLACE FUNCTION flakegen_ids.keep_worker_id() RETURNS void LANGUAGE plpgsql
        SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
        DECLARE
            is_noted boolean := false;
        BEGIN
            PERFORM pg_advisory_xact_lock(hashtext('flakegen'));
            IF to_regprocedure('flakegen_ids.noted_oids()') IS NOT NULL THEN
                is_noted := flakegen_ids.noted_oids() = flakegen_ids.oids();
            END IF;
            IF NOT is_noted THEN
                DROP SEQUENCE IF EXISTS flakegen_ids.mark;
                CREATE SEQUENCE flakegen_ids.mark;
                EXECUTE format('CREATE OR REPLACE FUNCTION flakegen_ids.noted_oids() RETURNS oid[] LANGUAGE sql IMMUTABLE AS %L',
                    format('SELECT %L::oid[]', flakegen_ids.oids()));
            END IF;
            -- Everyone may count the word up and dump it, and only the owner may move it. A dump may lack these grants.
            GRANT USAGE ON SCHEMA flakegen_ids TO PUBLIC;
            GRANT USAGE, SELECT ON ALL SEQUENCES IN SCHEMA flakegen_ids TO PUBLIC;
            GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA flakegen_ids TO PUBLIC;
        END $$;

        -- Returns a usable word, after moving the sequence or waiting for the next tick.
        CREATE OR REPLACE FUNCTION flakegen_ids.take_slowly() RETURNS bigint LANGUAGE plpgsql VOLATILE
        SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
        DECLARE
            deadline CONSTANT bigint := flakegen_ids.micros() + 1000000 + {tick_micros};
            tries int := 0;
            taken bigint;
            micros bigint;
            tick bigint;
            -- How many ticks the word is behind the clock.
            age bigint;
        BEGIN
            LOOP
                taken := nextval('flakegen_ids.word');
                micros := flakegen_ids.micros();
                tick := micros / {tick_micros};
                age := tick - flakegen_ids.tick_of(taken);
                tries := tries + 1;
                IF micros < 0 THEN
                    RAISE 'the clock is before the epoch of flakegen_next_id(): correct the clock or the layout';
                ELSIF tick >= {ticks} THEN
                    RAISE 'the layout of flakegen_next_id() has ended';
                ELSIF flakegen_ids.is_usable(taken) THEN
                    RETURN taken;
                ELSIF age < -{ticks_in_second} THEN
                    RAISE 'the clock is % behind the last ID of flakegen_next_id(): correct the clock, or wait',
                        justify_hours(-age * interval '{tick} ms')
                    USING HINT = 'If the clock is right, and no row has an ID from the future, run SELECT setval(''flakegen_ids.word'', 1).';
                ELSIF micros > deadline AND tries > 100 THEN
                    RAISE 'flakegen_next_id() found no ID for a second, since %: try again', CASE WHEN age > 0
                        THEN 'another connection keeps its advisory lock (see pg_locks)' ELSE 'every tick was full' END;
                ELSIF age > 0 THEN
                    -- Undoing this block frees the lock at once, also on a cancel. It does not undo setval.
                    BEGIN
                        -- Nobody queues for it: on a busy server, a queue outlasts the tick and never empties.
                        IF pg_try_advisory_xact_lock(hashtext('flakegen'), 0) THEN
                            IF flakegen_ids.oids() <> flakegen_ids.noted_oids() THEN
                                RAISE 'this database is a copy, and would repeat the IDs of its original. If it replaces '
                                    'the original, or their rows never meet, run SELECT flakegen_ids.keep_worker_id(); '
                                    'otherwise run the script of `flakegen sql postgres` here, with a --worker other than {worker}';
                            END IF;
                            SELECT last_value INTO taken FROM flakegen_ids.word;
                            micros := flakegen_ids.micros();
                            tick := micros / {tick_micros};
                            age := tick - flakegen_ids.tick_of(taken);
                            -- A dump or a reset may have put the word back after this tick was used. So after a second's
                            -- pause, the tick counts as full. After a shorter one, the count starts as far into its range
                            -- as the clock is into the tick, which also keeps id % n even at low traffic.
                            IF age > 0 AND tick < {ticks} THEN
                                taken := setval('flakegen_ids.word', ((tick - {ticks}) << {count_bits}) + CASE
                                    WHEN age > {ticks_in_second} THEN {capacity}
                                    ELSE micros % {tick_micros} * {capacity} / {tick_micros} END);
                                IF taken & {count_mask} < {capacity} THEN
                                    RAISE SQLSTATE 'FG001';
                                END IF;
                            END IF;
                            RAISE SQLSTATE 'FG002';
                        END IF;
                    EXCEPTION
                        WHEN SQLSTATE 'FG001' THEN RETURN taken;
                        WHEN SQLSTATE 'FG002' THEN CONTINUE;
                    END;
                END IF;
                -- A later tick is never borrowed.
                PERFORM pg_sleep(CASE WHEN age > 0 AND tries <= 3 THEN 0 ELSE 0.001 END);
            END LOOP;
        END $$;

        -- An earlier installation has a sequence `flakegen_word` in the schema of its function, whose ticks count from
        -- the middle of the layout. Those of this schema and of this worker id are taken over.
        FOR old IN
            SELECT n.nspname, s.oid::regclass AS word, pg_get_userbyid(s.relowner) AS owner
            FROM pg_proc f JOIN pg_namespace n ON n.oid = f.pronamespace JOIN pg_class s ON s.relnamespace = n.oid
            WHERE f.proname = 'flakegen_next_id' AND f.prosrc ~ 'flakegen_take_slowly' AND s.relname = 'flakegen_word'
                AND (n.nspname = current_schema() OR obj_description(f.oid, 'pg_proc') = '{label}')
        LOOP
            DECLARE
                timeout CONSTANT text := current_setting('lock_timeout');
                old_until numeric;
            BEGIN
                -- This changes nothing, but locks the sequence: its users end first, and new ones wait for the commit.
                FOR tries IN 1..30 LOOP
                    BEGIN
                        SET LOCAL lock_timeout = '800ms';
                        EXECUTE format('ALTER SEQUENCE %s OWNER TO %I', old.word, old.owner);
                        EXIT;
                    EXCEPTION WHEN lock_not_available THEN
                        IF tries = 30 THEN
                            RAISE 'long transactions keep using %: run the script again when they have ended', old.word;
                        END IF;
                        PERFORM pg_sleep(1.2);
                    END;
                END LOOP;
                PERFORM set_config('lock_timeout', timeout, true);
                EXECUTE format('SELECT ((last_value >> ({count_bits} + 1)) + {ticks} / 2 + 1)::numeric * {tick_micros} FROM %s',
                    old.word) INTO old_until;
                -- One that is over a year ahead was reset by a script.
                IF old_until < flakegen_ids.micros() + 365 * 86400e6 THEN
                    used_until := greatest(used_until, old_until);
                END IF;
            END;
            -- The calls that wait for the lock are inside the old function, and will go on to this one.
            EXECUTE format($function$
                CREATE OR REPLACE FUNCTION %I.flakegen_take_slowly() RETURNS bigint LANGUAGE plpgsql VOLATILE AS $$
                DECLARE
                    taken bigint := flakegen_ids.take_slowly();
                BEGIN
                    RETURN ((flakegen_ids.tick_of(taken) - {ticks} / 2) << ({count_bits} + 1)) + (taken & {count_mask});
                END $$
            $function$, old.nspname);
            schemas := schemas || old.nspname;
        END LOOP;
        IF used_until > greatest(0, flakegen_ids.micros() + 1000000 + {tick_micros}) THEN
            RAISE 'the clock is % behind the last use of worker id {worker}: correct the clock, or wait',
                justify_hours((used_until - flakegen_ids.micros()) * interval '1 us');
        ELSIF used_until > 0 THEN
            PERFORM pg_sleep((used_until - flakegen_ids.micros()) / 1e6);
        END IF;

        -- The usual call runs as its caller, since changing the role and the path would add a quarter to an insert.
        -- It holds no worker id, so the clones of a schema follow their database to a new one.
        FOREACH schema IN ARRAY schemas LOOP
            EXECUTE format($function$
                CREATE OR REPLACE FUNCTION %1$I.flakegen_next_id() RETURNS bigint LANGUAGE plpgsql VOLATILE AS $$
                DECLARE
                    taken bigint := nextval('flakegen_ids.word');
                BEGIN
                    IF NOT flakegen_ids.is_usable(taken) THEN
                        taken := flakegen_ids.take_slowly();
                    END IF;
                    RETURN flakegen_ids.id_of(taken);
                END $$;
                COMMENT ON FUNCTION %1$I.flakegen_next_id() IS 'IDs of {layout_bits}';
                GRANT EXECUTE ON FUNCTION %1$I.flakegen_next_id() TO PUBLIC
            $function$, schema);
        END LOOP;
        -- Scripts that install a sequence in each schema refuse to run beside this comment.
        COMMENT ON FUNCTION flakegen_ids.flakegen_next_id() IS '{label}';

        -- Running the same script on a copy says nothing about the copy, so the last call then fails.
        IF had_label IS DISTINCT FROM '{label}' THEN
            PERFORM flakegen_ids.keep_worker_id();
        END IF;
        -- A copy is found when the word has to move, but a long tick may outlast the copying.
        CREATE OR REPLACE FUNCTION flakegen_ids.is_usable(word bigint) RETURNS boolean LANGUAGE sql VOLATILE AS $$
            SELECT word & {count_mask} < {capacity} AND flakegen_ids.tick_of(word) = flakegen_ids.micros() / {tick_micros}
                AND ({tick} <= 10 OR flakegen_ids.oids() = flakegen_ids.noted_oids())
        $$;
        GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA flakegen_ids TO PUBLIC;
        PERFORM flakegen_ids.take_slowly();
    END;
