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
    payload bytea,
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
CREATE TABLE public.taskferry_payloads (
    job_id bigint NOT NULL,
    payload bytea NOT NULL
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
INSERT INTO public.taskferry_attempts VALUES (3684520943465018606, 1, 'failed', 'sample', 1799082491.9455936, 1799082491.9460142, 'ValueError', 'no', '');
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
INSERT INTO public.taskferry_counts VALUES ('default', 'queued', 1);
INSERT INTO public.taskferry_counts VALUES ('default', 'waiting', 1);
INSERT INTO public.taskferry_edges VALUES (3684520943601286382, 0, 3684520943601284334);
INSERT INTO public.taskferry_jobs VALUES (3684520943597550830, 'queued', 'default', 'tests.formats.jobs:echo', 3, 0, 0, 0, 0, 0, 0, 0, 0, 1799082491.9909985, NULL, NULL, NULL, NULL, NULL, '{"retry":{"delay":5.0,"factor":2.0,"max_delay":600.0,"jitter":true,"on":[],"unless":[]},"timeout":60.0,"limit":{"key":"few","concurrency":2,"rate":"9/s"}}', 'once', 'few', NULL, NULL, 'queued', NULL, NULL, '\x317333346261613031383265646561623235636166633564326237303038656631336632323838636235343037383031383035363233653166343936353633333434317a7801edd9bd6ec2301007f077b9d9a1e7088414898da51b034c9607134c71958f0abb0a1fe281fa1c7db19ed322b5ac5dff911527e7b373fe8d8e5e1b636817ea44ca507a7f6b3c29ad4a2b6fd18fc1d049477c9af2e345396b7b4e3e4ac2d3b05890b58a8683eff2624d88e3fc9d4bb226955cce0bd6054fc769399a42fb7764adcb8a59da588c8c5eface4b3a7fafeb7e172955bbe4eac6c5fc75a921c5c9be3fb64efad77e1bab953bd6be2175a5c1879743a2cad0d2d7a17512243d9931d99bbadef226369be7a504ef1b2cf2c3c3ed676c2ee550f7f981060108400002108000042000010840000210800004200001084000021080c03f05e4bf829593fa7c58ff0590e6d19d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684520943599260910, 'scheduled', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 0, 0, 0, 0, 0, 1799082491.9918306, 4102444800, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, 'later', NULL, NULL, '\x317336306432343434353066353263626630643162643934656633313666663561643161323362663438663533376235663061353962613139336165396139366363314a5b5b315d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684520943600178414, 'queued', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 0, 0, 0, 0, 0, 1799082491.992278, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, NULL, 'large', NULL, NULL, '\x317334666261396338323965313233313065323637633536336664663630373236363331643930313439383039313737326136306434343265393234336632653438317a78010d93450eec080243eff2b769294ccb30a7c2f4d58b5498195b73f729c97b5bcf36ecfdfdfbf7cff7d98bedcf3f7f5e3bdb101d3f4744db3c66e4aaea3b6270e82fc306e930a47d7a5cb1cf05d2acbcc10f8dc333b12fe5965fc2e24d6e79fdd8e9f8480c9de5b68a13815993284b5f0ec78ccb2913fdb7c492b88fdad2066c4f1cd709c9dfd544e3c9c084344bb336c3e2c1e5e8fa6e4c3c1e5f56351d49e2efc34b887a4e23837eb0da360ce12cef4529a249a8f3b0e123bf07b75ac352681c82e5bd12569c273d2cbd41f33fa59a8f7ee2835beb570900f1e1b1ea0ac62a99c3ae83a81518e22eae9452c53be57e00b745c192af8781509b65497d4b6eb8e88d1ad28163a9f6e124eda8832ab57c28913c6757cb63d390f80ccc0423d24cb667f2a236d340960a0af3f261c0d13afb942ba470ed2958470785ef91f2cae718dab130dc040688a5a206c6a09683894895010e534005b3b83db61fc4e6f476ffd2b4dcb231b0552a2736162058859415717f62467fe847992a42142768ebf4b436fba28d1abb62b050110314d3f81edb12d9a2b5128d0411bc15a1db43c9376fdc45777994cc121dddb8aa70f49b80d1001658e1252e06eaee248f1a9849a832b48e19cac697a43b9c76649bb5874ee9486ae58f9bc3838d9290b058fde257f0e02bd584390508e8c6461ecc91b0a523a0c47daea3bb9b3bdd95ad6dadb530d36621416ed2be3232856a7c11ca4307df236520ebf8489f97657b4e8b984e3465a53ccf44b6d3d2e87a7a19965c14b11b150622e48fa675edc824467137503ffafad2307022e6644f8fc575535adbec477a1e2586725a13fd32b5e7f6b62834d440a1db856bb70ead21fbba7486458c82af5631ea356c9e3b0ab3cb645c87678fef09461ddd2d9433e92bf0db6d7a69c80f94ce2e88192ac526e61f0623bb6a7874b5213fc98c33dd54a4671472852ecae98f44384176fa168f6891c20af8a68b5fa1ab71148faf9d4e68884707111952d1c7dc459670a798a6635a52afc1afdd68b837fa84a18eea801e4562e710df4c721ab967abf65973060693d4ce05cfcb8da9a520d18d90fdc1a5d4b7bd1c7226210d654b5c1cfce79b89cb2f9e9a7af7c5ace05bceec4673d3f999cc7ad2c9b09fa2079faf52dcafc48903ba34241f4b52147fca16cbf25c3de4927964778ee5a0976ab31bfdc056d880ae3e0b795d7ae2a3568fffa6e13e98a0912589374ea0f1200b29fbcc41223b5f1fbe0e2d98c29e61d42b5dea341a0a95c08fc93ad96d822c21218a898b32d34d4862d4211e6b01f32728bfd63765a723ddba4267bce6ce135bbf8ded80c2b121549d0e83a33136102154923d016037364909cd6a1c8e2bfc10249897824ba863c0b69a8edcc0154e40a3162667283cf051f7b29e785f26f2bba3936c66c9c0e3926e4bc5432471fa0ab00096bfc1e41a3cf0daefee401e1830aa232adc8096586307ddbe33b7edfad2af29be04abc5efa7b380bee10e2ed17e032abfd0c4d0979319c8b1ba2edfe3448da4d35a1eac60b400a0ed1876e3f602d681781fdb82100c3664b1cab14657e0ee971d4403a57e34bb1b4de2167147a9b096bc37616eb7510bc0a856cdc144b6b0e8ee69a07b9feb0e0b5d2a1ec15d72e2242209506eed7c6ec0a80daf2f20f713c6cca40d9309d0ba95d59d3bfddc1483f2a341d000879abf26714838b549eeba71e2c062d72c65f0514f60f145a6475e4978cc3a4f9da367a79df97984e67a5656a784d6c54e04447190bd6e6edf51867890c3536385faae019c555ce59c081a17b90a6b91ac4f41be8ed821afd7b6dbbc3b330e26fa5b11a7acd51057007c506955a57009cb96d185db8d6d13cebe37c60dfdb4f6804522f50121ef1005c0ddf9db4bd1543bb61f2eaaf486d8f8ede868be72b90187e623a4af4f3998133df221aff4c9a218a5e5330d0fc5238d127c4bac1cf2e535b6a1f821baa83c391d988404bdc5fc76e181c099664347af8b54f4670ae206b7601c2aba1db39bc9a5712bc95339b32297e121e90a9202de210d5e1ec4933232401ed7bfd644bb84d172be7ac4643d31afa9a55269f0fdbde9a2a7d6833b73ee708b287a91af9510f48db5109790b6e8bb0e622812479dca3c365f10b07a602522472dce9c74f275c06919a5bbcdb9418d76bbfffcfbef3ffffdefa77fff0f6c64a3c2', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684520943601284334, 'queued', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 1, 0, 0, 0, 0, 1799082491.9928598, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, 'w33220c46dad774ee2', NULL, NULL, NULL, '\x317366306164636334656134646265316137616437303739376466343937316538663033623561636166333631656133346332623837653233383064323762363730314a5b5b226669727374225d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684520943601286382, 'waiting', 'default', 'tests.formats.jobs:echo', 0, 0, 0, 0, 2, 1, 0, 0, 0, 1799082491.9928627, NULL, NULL, NULL, NULL, NULL, '', NULL, NULL, NULL, 'w33220c46dad774ee2', 'second', NULL, NULL, '\x31733663343933373631646336333165383262616165363333303264623332366265316464313734666566363235356439323231633561633735383435613534643431545b5b5b22706172656e74222c305d5d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_jobs VALUES (3684520943461815534, 'succeeded', 'default', 'tests.formats.jobs:echo', 0, 1, 0, 0, 0, 0, 0, 0, 0, 1799082491.9247239, NULL, NULL, 1799082491.9428804, 1799082491.9434235, 'sample', '', NULL, NULL, NULL, NULL, 'done', NULL, NULL, '\x317334653831393462316436363866336465656633346634636530663164666461303034663036363436376133323931316338343634356433383231316166383731317a7801edd9bd6ec2301007f077b9d9a1e7088414898da51b034c9607134c71958f0abb0a1fe281fa1c7db19ed322b5ac5dff911527e7b373fe8d8e5e1b636817ea44ca507a7f6b3c29ad4a2b6fd18fc1d049477c9af2e345396b7b4e3e4ac2d3b05890b58a8683eff2624d88e3fc9d4bb226955cce0bd6054fc769399a42fb7764adcb8a59da588c8c5eface4b3a7fafeb7e172955bbe4eac6c5fc75a921c5c9be3fb64efad77e1bab953bd6be2175a5c1879743a2cad0d2d7a17512243d9931d99bbadef226369be7a504ef1b2cf2c3c3ed676c2ee550f7f981060108400002108000042000010840000210800004200001084000021080c03f05e4bf829593fa7c58ff0590e6d19d', '\x317361326437623662313633303363383833313539643165623538653639363632623731366363313138633535393164353239393039653039343565383566343936317a7801edd9bd6ec2301007f077b9d9a1e7088414898d85ad4399a20c26b8c5281f15be2a2d8807ea73f4c57a0e542aacacffc88a93bbb373feadb152d236d442a624f9786f3c196bf24adfa21f83a1d389f873caf717a5aacd97f8a8054fc36241556568d8f92e6dd68438aedf3ad13d29e77c9eb1cd783a2e4b5109ed6de6c5e605b38eb119cd1efbce6b395ff675ff9bd4ae9db8ba71317d5d7b903879ed0fadd379df6f62f1ec0eb56fc89c68f0e16d275494b4f475689d06c94e664cd5d99ccee910ebf56aa9c1bf0366e9e1ee76cdcdb51dea7ebe31200001084000021080000420000108400002108000042000010840000210785040ff2bfc029b41ce05');
INSERT INTO public.taskferry_jobs VALUES (3684520943465018606, 'failed', 'default', 'tests.formats.jobs:refuse', 0, 1, 1, 0, 0, 0, 0, 0, 0, 1799082491.926282, NULL, NULL, 1799082491.945063, 1799082491.9480257, 'sample', '{"max_attempts":1}', NULL, NULL, NULL, NULL, 'failed', NULL, NULL, '\x317338326334333433653637666534396566373037656639363437653361386139323630346564366232613836653639623039336432346435653066643737656539314a5b5b5d2c7b7d2c7b7d5d', NULL);
INSERT INTO public.taskferry_meta VALUES (1, '9e7f185d40a10f1b');
INSERT INTO public.taskferry_schedules VALUES (3684520943605540078, 'leap', 'tests.formats.jobs:echo', 'default', 0, '0 7 29 2 *', NULL, NULL, 'Europe/Paris', NULL, 'once', 0, NULL, NULL, 1835416800, 1, NULL, 0, NULL, NULL, 0, NULL, NULL, 1799082491.9943793, '', '{"delay":0.0}', '\x317336336463326265343666636334346461336161336666626338383631386439353363656237386135353066346238303238303436323266343237613439343637314a5b5b227469636b225d2c7b7d2c7b227363686564756c65645f666f72223a22303030312d30312d30315430303a30303a30302e3030303030302b30303a3030227d5d');
INSERT INTO public.taskferry_workflows VALUES ('w33220c46dad774ee2', 'pair', 1799082491.9928708);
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
ALTER TABLE ONLY public.taskferry_payloads
    ADD CONSTRAINT taskferry_payloads_pkey PRIMARY KEY (job_id);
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
