-- For IDs of the layout {layout}
-- This is one statement, so it takes effect whole or not at all.
DO $install$
DECLARE
    earlier text;
BEGIN
{reserved}    -- Replicas that run the script at once take turns.
    PERFORM pg_advisory_xact_lock(hashtext('flakegen'));

    SELECT split_part(obj_description(f.oid, 'pg_proc'), ' of ', 2) INTO earlier
    FROM pg_proc f JOIN pg_namespace n ON n.oid = f.pronamespace
    WHERE f.proname = 'flakegen_next_id' AND n.nspname = current_schema();
    IF earlier <> '{layout_bits}' THEN
        RAISE 'flakegen_next_id() has the layout %, not {layout_bits}: give that one with --layout', earlier;
    END IF;

    -- The start of the ID's tick.
    CREATE OR REPLACE FUNCTION flakegen_time(id bigint) RETURNS timestamptz
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
        SELECT timezone('UTC', timestamp '1970-01-01' + make_interval(
            days => (((id >> {time_shift}) * {tick} + {epoch}) / 86400000)::int,
            secs => ((id >> {time_shift}) * {tick} + {epoch}) % 86400000 / 1000.0))
    $$;

    CREATE OR REPLACE FUNCTION flakegen_worker(id bigint) RETURNS bigint
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
        SELECT (id >> {worker_shift}) & {worker_mask}
    $$;

    -- The first ID at or after a time: WHERE id >= flakegen_first_id(a) AND id < flakegen_first_id(b).
    CREATE OR REPLACE FUNCTION flakegen_first_id(moment timestamptz) RETURNS bigint
    LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE AS $$
        SELECT least(9223372036854775807, {tick_size} * least({ticks}, greatest(0, div(
            ceil(extract(epoch FROM timezone('UTC', moment))::numeric * 1000) - {epoch} + {tick} - 1, {tick}))))::bigint
    $$;

    -- A bigint fails where it should wrap, so products are taken as numerics and brought back into range.
    CREATE OR REPLACE FUNCTION flakegen_bucket(id bigint, n bigint) RETURNS bigint
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE AS $$
    DECLARE
        whole CONSTANT numeric := 18446744073709551616;
        half CONSTANT numeric := 9223372036854775808;
        z bigint := id # (id >> 30);
    BEGIN
        z := ((z + whole) * 13787848793156543929 + half) % whole - half;
        z := z # ((z >> 27) & 137438953471);
        z := ((z + whole) * 10723151780598845931 + half) % whole - half;
        z := z # ((z >> 31) & 8589934591);
        RETURN CASE n WHEN 0 THEN 0 ELSE (z + whole) % whole % n END;
    END
    $$;
{next_id}END
$install$;
