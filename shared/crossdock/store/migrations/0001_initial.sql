-- Configuration is json, not jsonb, because the order of a mapping's fields is the order of its columns.
create table profiles (
    id integer primary key generated always as identity,
    name text not null unique,
    document json,               -- null once deleted: the row stays for the ledger's sake
    credentials bytea,
    address json                 -- of the system that the ledger's ids belong to
);

create table mappings (
    id integer primary key generated always as identity,
    name text not null unique,
    document json
);

create table jobs (
    id integer primary key generated always as identity,
    name text not null unique,
    document json not null
);

create table lanes (
    id integer primary key generated always as identity,
    source_id integer not null references profiles on delete cascade,
    target_id integer not null references profiles on delete cascade,
    mapping_id integer not null references mappings on delete cascade,
    salt uuid not null default gen_random_uuid(),  -- makes its idempotency keys its own
    unique (source_id, target_id, mapping_id)
);

create table gates (
    profile_id integer primary key references profiles on delete cascade,
    next_at timestamptz,         -- the next free turn under the rate limit
    paused_until timestamptz,
    throttled_since timestamptz,
    tokens bytea                 -- encrypted
) with (fillfactor = 50);

create table cursors (
    job_id integer not null references jobs on delete cascade,
    lane_id integer not null references lanes on delete cascade,
    state json not null,
    revision uuid not null default gen_random_uuid(),
    primary key (job_id, lane_id)
);

create table runs (
    id text primary key,
    number bigint not null generated always as identity,
    job_id integer not null references jobs on delete cascade,
    request json not null,
    exclusive boolean not null,  -- it moves cursors, so the job has one such run at a time
    job json,                    -- the job as it was at the start
    status text not null default 'queued',
    error text,
    cancelled boolean not null default false,
    replies json not null default '[]',
    announced boolean not null default false,
    created_at timestamptz not null default now(),
    started_at timestamptz,
    finished_at timestamptz
);
create index on runs (job_id, number);
create index on runs (number);
create index on runs (finished_at);
create index runs_unfinished on runs (job_id, number) where not announced;
create unique index runs_one_at_a_time on runs (job_id) where exclusive and status = 'running';

create table steps (
    id bigint primary key generated always as identity,
    run_id text not null references runs on delete cascade,
    lane_id integer not null references lanes on delete cascade,
    entity_type text not null,
    mapping json not null,       -- the mapping as it was at the start
    scopes json not null,        -- what to read
    status text not null default 'queued',
    progress json,
    read_requested boolean not null default false,
    read_ended boolean not null default false,
    read_due timestamptz,
    abandoned boolean not null default false,  -- its open records are left to the next run
    reveal_due timestamptz,
    revealed boolean not null default false,   -- or given up
    error text,
    read bigint not null default 0,
    created bigint not null default 0,
    updated bigint not null default 0,
    unchanged bigint not null default 0,
    removed bigint not null default 0,
    filtered bigint not null default 0,
    failed bigint not null default 0,
    files text[] not null default '{}',
    letters bigint[] not null default '{}'
) with (fillfactor = 50);
create index on steps (run_id);
create index steps_running on steps (id) where status = 'running';

-- A page's id is the version of its records.
create table pages (
    id bigint primary key generated always as identity,
    step_id bigint not null references steps on delete cascade,
    keys text[] not null,
    source_hashes bigint[],
    records bytea,
    rejections json,
    is_departed boolean not null,  -- its records are payloads, for keys that have left the source
    outcomes bytea not null,     -- one byte per position, zero while it is open
    open integer not null,
    sent boolean not null default false,
    stages_passed smallint not null default 0,
    due timestamptz
) with (toast_tuple_target = 128);
alter table pages
    alter keys set storage external, alter source_hashes set storage external, alter records set storage external;
create index on pages (step_id, id);
create index pages_out on pages (step_id) where sent and records is not null;
create index pages_waiting on pages (step_id, id) where not sent and records is not null;

-- Keys that a step has read, kept while it reads from a source that could return one twice.
create table seen_keys (
    step_id bigint not null,
    key text collate "C" not null,
    source_hash bigint not null,
    snapshot integer not null,
    primary key (step_id, key)
);

-- No foreign key: checking one would double the cost of a row.
create table ledger (
    version bigint not null,
    source_hash bigint not null,
    payload_hash bigint,         -- null until something has been delivered
    doubt_until timestamptz,     -- until when a request that got no answer may take effect
    doubt_hash bigint,           -- of a payload that may or may not have been delivered since
    at timestamptz not null,
    lane_id integer not null,
    outcome smallint not null,
    key text collate "C" not null,
    run_id text not null,
    target_id text,
    generation integer,          -- how often the record has had to be created afresh
    echo text,                   -- JSON: what the last writeback changed in the source record
    owed text,                   -- JSON: a writeback that is still to be made
    primary key (lane_id, key)
);
create index on ledger (lane_id, target_id) where target_id is not null;

create table claims (
    id bigint primary key generated always as identity,
    lane_id integer not null references lanes,
    step_id bigint not null references steps,
    page_id bigint not null references pages,
    file text,                   -- null for requests to a sink or a source
    keys text[] not null,
    sought bigint[],             -- hashes of the values by which the target is being searched
    deliveries bytea not null,
    intent json,
    deadline timestamptz not null,
    lands_by timestamptz,        -- an append that got no answer may take effect until then
    missed integer not null default 0  -- deadlines that have passed
);
alter table claims alter keys set storage external, alter deliveries set storage external;

-- No foreign key to steps: a file that could not be revealed outlasts its run's history.
create table staged_files (
    file text primary key,
    lane_id integer not null references lanes,
    step_id bigint not null,
    records bigint not null default 0,
    is_torn boolean not null default false,
    seal json
);

create table dead_letters (
    id bigint primary key generated always as identity,
    kind text not null check (kind in ('record', 'read', 'message')),
    job_id integer references jobs on delete cascade,
    lane_id integer references lanes on delete cascade,
    entity_type text,
    key text collate "C",
    key_fields text[],
    fingerprint text,            -- stands for the key where there is none
    version bigint,
    source_hash bigint,
    duplicate boolean not null default false,
    is_doubt boolean not null default false,  -- it asks a person whether the record arrived
    run_id text,
    stage text not null,
    category text not null,
    error text not null,
    retries integer not null,
    raw text,                    -- JSON, as text: jsonb refuses NUL
    canonical text,
    payload text,
    status text not null default 'pending',
    replay_id text,
    superseded boolean not null default false,  -- its replay has sent the record on under another lane or key
    created_at timestamptz not null default now(),
    closed_at timestamptz
);
create unique index dead_letters_one_per_key on dead_letters (lane_id, key)
    where closed_at is null and key is not null;
create unique index dead_letters_one_per_fingerprint on dead_letters (lane_id, fingerprint)
    where closed_at is null and fingerprint is not null;
create unique index dead_letters_one_per_message on dead_letters (fingerprint) where kind = 'message';
create index on dead_letters (job_id, status, id);
create index on dead_letters (replay_id, id) where status = 'replaying';
create index on dead_letters (lane_id, key) where duplicate;
create index on dead_letters (lane_id, source_hash) where key is null;
create index on dead_letters (closed_at) where closed_at is not null;
