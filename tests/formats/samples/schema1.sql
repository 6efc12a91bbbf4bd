SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.taskferry_count() RETURNS trigger
    LANGUAGE plpgsql
    SET search_path TO '$user', 'public'
    AS $$ BEGIN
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
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.taskferry_attempts (
    job_id bigint NOT NULL,
    number integer NOT NULL,
    outcome text NOT NULL COLLATE pg_catalog."C",
    worker text COLLATE pg_catalog."C",
    started_at double precision,
    finished_at double precision,
    error_type text COLLATE pg_catalog."C",
    error_message text COLLATE pg_catalog."C",
    traceback text COLLATE pg_catalog."C"
);
CREATE TABLE public.taskferry_counts (
    queue text NOT NULL COLLATE pg_catalog."C",
    state text NOT NULL COLLATE pg_catalog."C",
    jobs bigint NOT NULL
);
ALTER TABLE ONLY public.taskferry_counts REPLICA IDENTITY FULL;
CREATE TABLE public.taskferry_edges (
    child bigint NOT NULL,
    "position" integer NOT NULL,
    parent bigint NOT NULL
);
CREATE TABLE public.taskferry_jobs (
    id bigint NOT NULL,
    state text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    priority integer DEFAULT 0 NOT NULL,
    attempt integer DEFAULT 0 NOT NULL,
    spent integer DEFAULT 0 NOT NULL,
    losses integer DEFAULT 0 NOT NULL,
    links integer DEFAULT 0 NOT NULL,
    pending integer DEFAULT 0 NOT NULL,
    broken integer DEFAULT 0 NOT NULL,
    parked integer DEFAULT 0 NOT NULL,
    cancelling integer DEFAULT 0 NOT NULL,
    created_at double precision NOT NULL,
    run_at double precision,
    expires_at double precision,
    started_at double precision,
    finished_at double precision,
    worker text COLLATE pg_catalog."C",
    policy text DEFAULT ''::text NOT NULL COLLATE pg_catalog."C",
    dedup_key text COLLATE pg_catalog."C",
    limit_key text COLLATE pg_catalog."C",
    group_name text COLLATE pg_catalog."C",
    batch text COLLATE pg_catalog."C",
    label text COLLATE pg_catalog."C",
    schedule text COLLATE pg_catalog."C",
    progress text COLLATE pg_catalog."C",
    payload bytea NOT NULL,
    result bytea
)
WITH (autovacuum_vacuum_threshold='5000', autovacuum_vacuum_scale_factor='0.001', autovacuum_vacuum_insert_scale_factor='0.01', autovacuum_vacuum_cost_limit='4000', vacuum_index_cleanup='on');
CREATE TABLE public.taskferry_limits (
    name text NOT NULL COLLATE pg_catalog."C",
    starts text NOT NULL COLLATE pg_catalog."C",
    crowded integer NOT NULL,
    wake_at double precision,
    idle_at double precision NOT NULL
);
CREATE TABLE public.taskferry_meta (
    version integer NOT NULL,
    identity text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.taskferry_paused (
    queue text NOT NULL COLLATE pg_catalog."C"
);
CREATE TABLE public.taskferry_schedules (
    id bigint NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    task text NOT NULL COLLATE pg_catalog."C",
    queue text NOT NULL COLLATE pg_catalog."C",
    priority integer NOT NULL,
    cron text COLLATE pg_catalog."C",
    every text COLLATE pg_catalog."C",
    once_at double precision,
    timezone text NOT NULL COLLATE pg_catalog."C",
    start_at double precision,
    catch_up text NOT NULL COLLATE pg_catalog."C",
    overlap integer NOT NULL,
    repeats integer,
    remaining integer,
    next_run_at double precision,
    paused integer DEFAULT 0 NOT NULL,
    paused_reason text COLLATE pg_catalog."C",
    runs bigint DEFAULT 0 NOT NULL,
    last_run_at double precision,
    last_job bigint,
    skipped bigint DEFAULT 0 NOT NULL,
    last_skipped_at double precision,
    skip_reason text COLLATE pg_catalog."C",
    created_at double precision NOT NULL,
    policy text NOT NULL COLLATE pg_catalog."C",
    options text NOT NULL COLLATE pg_catalog."C",
    payload bytea NOT NULL,
    CONSTRAINT taskferry_schedules_next_run_at_check CHECK (((next_run_at >= ('-62104060800'::bigint)::double precision) AND (next_run_at <= ('253370764800'::bigint)::double precision)))
);
CREATE TABLE public.taskferry_tickets (
    queue text NOT NULL COLLATE pg_catalog."C",
    sent bigint NOT NULL,
    seen bigint NOT NULL,
    moved_at double precision NOT NULL
);
CREATE TABLE public.taskferry_workers (
    id text NOT NULL COLLATE pg_catalog."C",
    host text NOT NULL COLLATE pg_catalog."C",
    pid integer NOT NULL,
    queues text COLLATE pg_catalog."C",
    slots integer NOT NULL,
    in_process integer NOT NULL,
    default_attempts integer NOT NULL,
    memory bigint,
    started_at double precision NOT NULL,
    heartbeat_at double precision NOT NULL,
    lease_until double precision NOT NULL
);
CREATE TABLE public.taskferry_workflows (
    id text NOT NULL COLLATE pg_catalog."C",
    name text NOT NULL COLLATE pg_catalog."C",
    created_at double precision NOT NULL
);
INSERT INTO public.taskferry_attempts VALUES (3684517044376196008, 1, 'failed', 'sample', 1799080588.1137817, 1799080588.1144643, 'ValueError', 'no', '');
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'running', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', -1);
INSERT INTO public.taskferry_counts VALUES ('default', 'succeeded', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'running', -1);
INSERT INTO public.taskferry_counts VALUES ('default', 'running', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', -1);
INSERT INTO public.taskferry_counts VALUES ('default', 'failed', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'running', -1);
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'scheduled', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'waiting', 1);
INSERT INTO public.taskferry_edges VALUES (3684517044568124328, 0, 3684517044568122280);
INSERT INTO public.taskferry_jobs VALUES (3684517044561419176, 'queued', 'default', 'tests.formats.jobs:echo', 3, 0, 0, 0, 0, 0, 0, 0, 0, 1799080588.1647663, NULL, NULL, NULL, NULL, NULL, '{"retry":{"delay":5.0,"factor":2.0,"max_delay":600.0,"jitter":true,"on":[],"unless":[]},"timeout":60.0,"limit":{"key":"few","concurrency":2,"rate":"9/s"}}', 'once', 'few', NULL, NULL, 'queued', NULL, NULL, '\x317331323162633138663033336435383633303063666439326432396631626463333563346565316538663137396462646236313238626461323562366337346230317a7801edd9bd6ec2301007f077b9d9a1e7088414898da51b034c9607134c71958f0abb0a1fe281fa1c7db19ed322b5ac5dff911527e7b373fe8d8e5e1b636817ea44ca507a7f6b3c29ad4a2b6fd18fc1d049477c9af2e345396b7b4e3e4ac2d3b05890b58a8683eff2624d88e3fc9d4bb226955cce0bd6054fc769399a42fb7764adcb8a59da588c8c5eface4b3a7fafeb7e172955bbe4eac6c5fc75a921c5c9be3fb64efad77e1bab953bd6be2175a5c1879743a2cad0d2d7a17512243d9931d99bbadef226369be7a504ef1b2cf2c3c3ed676c2ee550f7f981060108400002108000042000010840000210800004200001084000021080c03f05e4bf829593fa7c58ff0590e6d19d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684517044565478312, 'scheduled', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 0, 0, 0, 0, 0, 1799080588.1667445, 4102444800, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, 'later', NULL, NULL, '\x317365396438383438363066333832306535656364613665643063396534396339333334666436386133653861653632313337636534323533666639613763666330314a5b5b315d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684517044568122280, 'queued', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 1, 0, 0, 0, 0, 1799080588.168105, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, 'w332208bb0a5ae3a82', NULL, NULL, NULL, '\x317332306564383062323862633836386231386639336130666138353161623333656337363434363861343337643263333130646436336530633036396361623835314a5b5b226669727374225d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684517044568124328, 'waiting', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 2, 1, 0, 0, 0, 1799080588.1681104, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, 'w332208bb0a5ae3a82', 'second', NULL, NULL, '\x31733636613664303034316662306332616636373636663537363737613064373663653031306134336430666633343761343139666537353331653237353531653531545b5b5b22706172656e74222c305d5d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684517044367442856, 'succeeded', 'default', 'tests.formats.jobs:echo', 0, 1, 0, 0, 0, 0, 0, 0, 0, 1799080588.0700507, NULL, NULL, 1799080588.1084297, 1799080588.1092978, 'sample', '', NULL, NULL, NULL, NULL, 'done', NULL, NULL, '\x317337396665376162643964343033396539623663336439616661353763343534666531653539393263373638356234363533353337346361363237343832646664317a7801edd9bd6ec2301007f077b9d9a1e7088414898da51b034c9607134c71958f0abb0a1fe281fa1c7db19ed322b5ac5dff911527e7b373fe8d8e5e1b636817ea44ca507a7f6b3c29ad4a2b6fd18fc1d049477c9af2e345396b7b4e3e4ac2d3b05890b58a8683eff2624d88e3fc9d4bb226955cce0bd6054fc769399a42fb7764adcb8a59da588c8c5eface4b3a7fafeb7e172955bbe4eac6c5fc75a921c5c9be3fb64efad77e1bab953bd6be2175a5c1879743a2cad0d2d7a17512243d9931d99bbadef226369be7a504ef1b2cf2c3c3ed676c2ee550f7f981060108400002108000042000010840000210800004200001084000021080c03f05e4bf829593fa7c58ff0590e6d19d', '\x317338333730376439363665323062366134303535353362653831643032623234623761373934306662633361336465316330643136623564623535626537636436317a7801edd9bd6ec2301007f077b9d9a1e7088414898d85ad4399a20c26b8c5281f15be2a2d8807ea73f4c57a0e542aacacffc88a93bbb373feadb152d236d442a624f9786f3c196bf24adfa21f83a1d389f873caf717a5aacd97f8a8054fc36241556568d8f92e6dd68438aedf3ad13d29e77c9eb1cd783a2e4b5109ed6de6c5e605b38eb119cd1efbce6b395ff675ff9bd4ae9db8ba71317d5d7b903879ed0fadd379df6f62f1ec0eb56fc89c68f0e16d275494b4f475689d06c94e664cd5d99ccee910ebf56aa9c1bf0366e9e1ee76cdcdb51dea7ebe31200001084000021080000420000108400002108000042000010840000210785040ff2bfc029b41ce05');
INSERT INTO public.taskferry_jobs VALUES (3684517044376196008, 'failed', 'default', 'tests.formats.jobs:refuse', 0, 1, 1, 0, 0, 0, 0, 0, 0, 1799080588.0743232, NULL, NULL, 1799080588.113011, 1799080588.118229, 'sample', '{"max_attempts":1}', NULL, NULL, NULL, NULL, 'failed', NULL, NULL, '\x317331373334643763373366303030643465336631366531633966623036666633383637303439373964386339393463393164656165343862326530306139373839314a5b5b5d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_meta VALUES (1, 'faa738ceb34173b7');
INSERT INTO public.taskferry_schedules VALUES (3684517044578341800, 'leap', 'tests.formats.jobs:echo', 'default', 0, '0 7 29 2 *', NULL, NULL, 'Europe/Paris', NULL, 'once', 0, NULL, NULL, 1835416800, 1, NULL, 0, NULL, NULL, 0, NULL, NULL, 1799080588.172228, '', '{"delay":0.0}', '\x317336336463326265343666636334346461336161336666626338383631386439353363656237386135353066346238303238303436323266343237613439343637314a5b5b227469636b225d2c7b7d2c7b227363686564756c65645f666f72223a22303030312d30312d30315430303a30303a30302e3030303030302b30303a3030227d5d');
INSERT INTO public.taskferry_workflows VALUES ('w332208bb0a5ae3a82', 'pair', 1799080588.1681197);
ALTER TABLE ONLY public.taskferry_attempts
    ADD CONSTRAINT taskferry_attempts_pkey PRIMARY KEY (job_id, number);
ALTER TABLE ONLY public.taskferry_edges
    ADD CONSTRAINT taskferry_edges_pkey PRIMARY KEY (child, "position");
ALTER TABLE ONLY public.taskferry_jobs
    ADD CONSTRAINT taskferry_jobs_pkey PRIMARY KEY (id) INCLUDE (state, queue);
ALTER TABLE ONLY public.taskferry_limits
    ADD CONSTRAINT taskferry_limits_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.taskferry_paused
    ADD CONSTRAINT taskferry_paused_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY public.taskferry_schedules
    ADD CONSTRAINT taskferry_schedules_name_key UNIQUE (name);
ALTER TABLE ONLY public.taskferry_schedules
    ADD CONSTRAINT taskferry_schedules_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.taskferry_tickets
    ADD CONSTRAINT taskferry_tickets_pkey PRIMARY KEY (queue);
ALTER TABLE ONLY public.taskferry_workers
    ADD CONSTRAINT taskferry_workers_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.taskferry_workflows
    ADD CONSTRAINT taskferry_workflows_pkey PRIMARY KEY (id);
CREATE INDEX taskferry_attempts_error ON public.taskferry_attempts USING btree (error_type, job_id);
CREATE INDEX taskferry_edges_parent ON public.taskferry_edges USING btree (parent);
CREATE INDEX taskferry_jobs_at_rest ON public.taskferry_jobs USING btree (state, queue, finished_at, spent) WHERE (state <> ALL (ARRAY['queued'::text, 'running'::text]));
CREATE UNIQUE INDEX taskferry_jobs_dedup ON public.taskferry_jobs USING btree (task, dedup_key) WHERE (dedup_key IS NOT NULL);
CREATE INDEX taskferry_jobs_due ON public.taskferry_jobs USING btree (run_at) WHERE ((state = 'scheduled'::text) AND (run_at IS NOT NULL));
CREATE INDEX taskferry_jobs_expiry ON public.taskferry_jobs USING btree (expires_at) WHERE ((expires_at IS NOT NULL) AND (attempt = 0) AND (finished_at IS NULL));
CREATE INDEX taskferry_jobs_group ON public.taskferry_jobs USING btree (group_name, id) WHERE (group_name IS NOT NULL);
CREATE INDEX taskferry_jobs_label ON public.taskferry_jobs USING btree (label, id) WHERE (label IS NOT NULL);
CREATE INDEX taskferry_jobs_outstanding ON public.taskferry_jobs USING btree (schedule) WHERE ((schedule IS NOT NULL) AND (finished_at IS NULL));
CREATE INDEX taskferry_jobs_parked ON public.taskferry_jobs USING btree (limit_key, queue, priority DESC, id) WHERE (parked = 1);
CREATE INDEX taskferry_jobs_ready ON public.taskferry_jobs USING btree (queue, parked, priority DESC, id) WHERE (state = 'queued'::text);
CREATE INDEX taskferry_jobs_running ON public.taskferry_jobs USING btree (worker, cancelling) WHERE (state = 'running'::text);
CREATE INDEX taskferry_jobs_sample ON public.taskferry_jobs USING btree (state, queue, finished_at) WHERE ((finished_at IS NOT NULL) AND ((id % (1009)::bigint) < 63));
CREATE INDEX taskferry_jobs_task ON public.taskferry_jobs USING btree (task, id) WHERE (task <> ''::text);
CREATE INDEX taskferry_limits_wake ON public.taskferry_limits USING btree (wake_at) WHERE (wake_at IS NOT NULL);
CREATE INDEX taskferry_schedules_due ON public.taskferry_schedules USING btree (next_run_at) WHERE ((paused = 0) AND (next_run_at IS NOT NULL));
CREATE INDEX taskferry_workflows_name ON public.taskferry_workflows USING btree (name, id);
CREATE TRIGGER taskferry_count_delete AFTER DELETE ON public.taskferry_jobs REFERENCING OLD TABLE AS went FOR EACH STATEMENT EXECUTE FUNCTION public.taskferry_count();
CREATE TRIGGER taskferry_count_insert AFTER INSERT ON public.taskferry_jobs REFERENCING NEW TABLE AS came FOR EACH STATEMENT EXECUTE FUNCTION public.taskferry_count();
CREATE TRIGGER taskferry_count_truncate AFTER TRUNCATE ON public.taskferry_jobs FOR EACH STATEMENT EXECUTE FUNCTION public.taskferry_count();
CREATE TRIGGER taskferry_count_update AFTER UPDATE ON public.taskferry_jobs REFERENCING OLD TABLE AS went NEW TABLE AS came FOR EACH STATEMENT EXECUTE FUNCTION public.taskferry_count();
