
-- New IDs on worker {worker}: id BIGINT PRIMARY KEY DEFAULT flakegen_next_id()
--
-- The sequence holds a tick above a count. Calls only count up, and a count from {capacity} on is no ID.
-- Only the holder of a lock moves the sequence, and only to a later tick. A count would have to pass
-- {count_mask} to get there first, but each call that finds no ID soon waits for that lock or the clock.
DO $install$
DECLARE
    word CONSTANT text := format('%I.flakegen_word', current_schema());
    layout CONSTANT text := '{layout_bits}';
    label CONSTANT text := 'worker {worker} of ' || layout;
    earlier text;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtext('flakegen'));
    SELECT min(pronamespace::regnamespace::text) INTO earlier FROM pg_proc WHERE proname = 'flakegen_next_id'
        AND obj_description(oid, 'pg_proc') = label AND pronamespace <> quote_ident(current_schema())::regnamespace;
    IF earlier IS NOT NULL THEN
        RAISE 'the schema % has flakegen_next_id() on this worker id, and a second would repeat its IDs', earlier;
    END IF;
    IF to_regclass(word) IS NULL THEN
        -- With a cache, a connection would have counts from before a move.
        EXECUTE format('CREATE SEQUENCE %s MINVALUE -9223372036854775808 CACHE 1', word);
        EXECUTE format('COMMENT ON SEQUENCE %s IS %L', word, layout);
    END IF;
    earlier := obj_description(word::regclass, 'pg_class');
    IF earlier <> layout THEN
        RAISE 'flakegen_next_id() has the layout %, and IDs of another could repeat its own', earlier;
    END IF;
    -- Everyone may count up, and only the owner may move it.
    EXECUTE format('GRANT USAGE ON SEQUENCE %s TO PUBLIC', word);

    EXECUTE replace($function$
CREATE OR REPLACE FUNCTION flakegen_take_slowly() RETURNS bigint
LANGUAGE plpgsql VOLATILE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $body$
DECLARE
    -- The tick is counted from the middle of the layout, since the sequence is signed.
    tick bigint := (floor(date_part('epoch', clock_timestamp()) * 1000)::bigint - {epoch}) / {tick} - {half};
    taken bigint := nextval(WORD);
    tries int := 0;
BEGIN
    WHILE taken >> {count_bits} < tick OR taken & {count_mask} >= {capacity} OR taken >> {count_bits} < {first_tick} LOOP
        IF tick >= {half} THEN
            RAISE 'the layout of flakegen_next_id() has ended';
        ELSIF tick < -{half} THEN
            RAISE 'the clock is before the epoch of flakegen_next_id()';
        ELSIF tick <= taken >> {count_bits} OR tick < {first_tick} THEN
            -- The tick is full. A later one is never borrowed.
            PERFORM pg_sleep(0.001);
        ELSE
            -- Undoing this block frees the lock at once, also on a cancel. It does not undo setval.
            BEGIN
                -- Queueing is the last resort: on a busy server, a queue outlasts the tick and never empties.
                tries := tries + 1;
                IF tries > 20 OR pg_try_advisory_xact_lock(hashtext('flakegen'), WORD::oid::int) THEN
                    PERFORM pg_advisory_xact_lock(hashtext('flakegen'), WORD::oid::int);
                    taken := nextval(WORD);
                    IF taken >> {count_bits} < tick THEN
                        -- A varying start keeps id % n even at low traffic.
                        taken := setval(WORD, (tick << {count_bits}) + (hashint8(tick) & {start_mask}));
                    END IF;
                    RAISE SQLSTATE 'FG002';
                END IF;
                PERFORM pg_sleep(CASE WHEN tries > 3 THEN 0.001 ELSE 0 END);
                taken := nextval(WORD);
                CONTINUE;
            EXCEPTION WHEN SQLSTATE 'FG002' THEN
                CONTINUE;
            END;
        END IF;
        tick := (floor(date_part('epoch', clock_timestamp()) * 1000)::bigint - {epoch}) / {tick} - {half};
    END LOOP;
    RETURN taken;
END
$body$
    $function$, 'WORD', quote_literal(word) || '::regclass');

    -- The usual call runs as its caller, since changing the role and the path would add a quarter to an insert.
    EXECUTE format($function$
CREATE OR REPLACE FUNCTION flakegen_next_id() RETURNS bigint LANGUAGE plpgsql VOLATILE AS $body$
DECLARE
    taken bigint := nextval(%L::regclass);
BEGIN
    IF taken & {count_mask} >= {capacity} OR taken >> {count_bits} < greatest({first_tick},
        (floor(date_part('epoch', clock_timestamp()) * 1000)::bigint - {epoch}) / {tick} - {half})
    THEN
        taken := %I.flakegen_take_slowly();
    END IF;
    RETURN (((taken >> {count_bits}) + {half}) << {time_shift}) + {worker_bits}
        + ((taken & {count_mask}) << {sequence_shift});
END
$body$
    $function$, word, current_schema());
    EXECUTE format('COMMENT ON FUNCTION %I.flakegen_next_id() IS %L', current_schema(), label);
END
$install$;
