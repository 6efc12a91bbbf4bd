"""What PostgreSQL needs beside the store's tables, to stay quick with a long history."""

from taskferry.store.dialect import ANY_TASK

# By default, vacuum waits until a fifth of the table is dead, and passes over the indexes if few
# pages are. Each claim would then step over every job since the last time. Its usual pace is also
# too slow for a busy queue, whose table would grow without end.
_VACUUM = """ALTER TABLE taskferry_jobs SET (autovacuum_vacuum_threshold = 5000,
    autovacuum_vacuum_scale_factor = 0.001, autovacuum_vacuum_insert_scale_factor = 0.01,
    autovacuum_vacuum_cost_limit = 4000, vacuum_index_cleanup = on)"""

# So that a filtered walk in id order need not visit the table.
_COVER = """ALTER TABLE taskferry_jobs DROP CONSTRAINT taskferry_jobs_pkey,
    ADD PRIMARY KEY (id) INCLUDE (state, queue)"""
_BY_TASK = f"CREATE INDEX taskferry_jobs_task ON taskferry_jobs (task, id) WHERE {ANY_TASK}"

# Counting rows takes seconds just when a queue is busiest, so each statement notes how it changed
# the counts. Notes are only ever added, so no writer waits for another, and now and then one sums
# them up. Under a stricter isolation level that could fail the caller's transaction.
_COUNT = """CREATE FUNCTION taskferry_count() RETURNS trigger
LANGUAGE plpgsql SET search_path FROM CURRENT AS $$ BEGIN
    IF TG_OP = 'INSERT' THEN
        INSERT INTO taskferry_counts SELECT queue, state, count(*) FROM came GROUP BY 1, 2;
    ELSIF TG_OP = 'DELETE' THEN
        INSERT INTO taskferry_counts SELECT queue, state, -count(*) FROM went GROUP BY 1, 2;
    ELSIF TG_OP = 'UPDATE' THEN
        INSERT INTO taskferry_counts SELECT queue, state, sum(jobs) FROM (
            SELECT queue, state, 1 AS jobs FROM came UNION ALL SELECT queue, state, -1 FROM went
        ) AS moves GROUP BY 1, 2 HAVING sum(jobs) <> 0;
    ELSE
        TRUNCATE taskferry_counts;
    END IF;
    IF random() < 0.005 AND current_setting('transaction_isolation') = 'read committed' THEN
        WITH notes AS (
            DELETE FROM taskferry_counts WHERE ctid = ANY(ARRAY(
                SELECT ctid FROM taskferry_counts FOR UPDATE SKIP LOCKED
            )) RETURNING *
        ) INSERT INTO taskferry_counts
        SELECT queue, state, sum(jobs) FROM notes GROUP BY 1, 2 HAVING sum(jobs) <> 0;
    END IF;
    RETURN NULL;
END $$"""

_CHANGES = {
    "insert": "REFERENCING NEW TABLE AS came",
    "update": "REFERENCING NEW TABLE AS came OLD TABLE AS went",
    "delete": "REFERENCING OLD TABLE AS went",
    "truncate": "",
}

ADD = (
    _VACUUM,
    _COVER,
    _BY_TASK,
    """CREATE TABLE taskferry_counts (
        queue {text} NOT NULL, state {text} NOT NULL, jobs {bigint} NOT NULL
    )""",
    # Without one, a database that publishes all its tables would refuse the DELETE.
    "ALTER TABLE taskferry_counts REPLICA IDENTITY FULL",
    _COUNT,
    *(
        f"""CREATE TRIGGER taskferry_count_{change} AFTER {change} ON taskferry_jobs {rows}
        FOR EACH STATEMENT EXECUTE FUNCTION taskferry_count()"""
        for change, rows in _CHANGES.items()
    ),
)
DROP = ("DROP FUNCTION taskferry_count CASCADE", "DROP TABLE taskferry_counts")

COUNTS = """SELECT queue, state, CAST(sum(jobs) AS bigint) FROM taskferry_counts
    GROUP BY 1, 2 HAVING sum(jobs) <> 0"""
