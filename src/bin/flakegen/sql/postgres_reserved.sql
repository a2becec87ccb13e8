    -- The worker id was reserved before this script was printed, so only the database that has it may go on.
    -- The replica that reserved it may be about to install it here, and gets five seconds for that.
    FOR tries IN 0..50 LOOP
        EXIT WHEN EXISTS (SELECT FROM pg_proc WHERE
            proname = 'label' AND strpos(prosrc, '{label}') > 0
            OR proname = 'flakegen_next_id' AND obj_description(oid, 'pg_proc') = '{label}');
        IF tries = 50 THEN
            RAISE 'worker id {worker} was reserved for another database, whose IDs this one would repeat: give another --worker'
            USING HINT = 'If no database has it, run `flakegen workers unreserve {worker}..{next_worker}`, and print the script again.';
        END IF;
        PERFORM pg_sleep(0.1);
    END LOOP;

