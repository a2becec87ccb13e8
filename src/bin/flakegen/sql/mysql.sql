-- For IDs of the layout {layout}
-- Times are in UTC, whatever the session's time zone.

DROP FUNCTION IF EXISTS flakegen_time;
DROP FUNCTION IF EXISTS flakegen_worker;
DROP FUNCTION IF EXISTS flakegen_first_id;
DROP FUNCTION IF EXISTS flakegen_bucket;

-- The start of the ID's tick.
CREATE FUNCTION flakegen_time(id BIGINT) RETURNS DATETIME(3) DETERMINISTIC NO SQL SQL SECURITY INVOKER
RETURN TIMESTAMPADD(MICROSECOND, ((id >> {time_shift}) * {tick} + {epoch}) * 1000, TIMESTAMP '1970-01-01 00:00:00');

CREATE FUNCTION flakegen_worker(id BIGINT) RETURNS BIGINT DETERMINISTIC NO SQL SQL SECURITY INVOKER
RETURN (id >> {worker_shift}) & {worker_mask};

-- The first ID at or after a time: WHERE id >= flakegen_first_id(a) AND id < flakegen_first_id(b).
CREATE FUNCTION flakegen_first_id(moment DATETIME(6)) RETURNS BIGINT DETERMINISTIC NO SQL SQL SECURITY INVOKER
RETURN LEAST(9223372036854775807, CAST({tick_size} AS DECIMAL(20)) * LEAST({ticks}, GREATEST(0,
    (TIMESTAMPDIFF(MICROSECOND, TIMESTAMP '1970-01-01 00:00:00', moment) - CAST({epoch} AS DECIMAL(20)) * 1000
        + {tick} * 1000 - 1) DIV ({tick} * 1000))));

-- A BIGINT fails where it should wrap, so products are taken as decimals and brought back into range.
DELIMITER //
CREATE FUNCTION flakegen_bucket(id BIGINT, n BIGINT) RETURNS BIGINT DETERMINISTIC NO SQL SQL SECURITY INVOKER
BEGIN
    DECLARE z BIGINT UNSIGNED DEFAULT id;
    SET z = CAST(z ^ (z >> 30) AS DECIMAL(20)) * 13787848793156543929 % 18446744073709551616;
    SET z = CAST(z ^ (z >> 27) AS DECIMAL(20)) * 10723151780598845931 % 18446744073709551616;
    RETURN IF(n = 0, 0, (z ^ (z >> 31)) % n);
END //
DELIMITER ;
