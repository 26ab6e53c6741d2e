alter table jobs
    add credentials bytea,
    add paused boolean not null default false,
    add timetable text,          -- the schedule and zone that next_run_at was worked out from
    add next_run_at timestamptz; -- null without a schedule, and while paused

alter table steps add moved_at timestamptz;  -- when it last read or settled anything

create table hook_events (
    id text primary key,
    job_id integer not null references jobs on delete cascade,
    held json,                   -- the runs that it asks for, while its job is paused
    at timestamptz not null default now()
);
create index on hook_events (job_id, at) where held is not null;
create index on hook_events (at);

-- Finished runs of jobs that have `notify`, until it is decided whether they are news.
create table unheard_runs (run_id text primary key references runs on delete cascade);

create table alarms (
    job_id integer not null references jobs on delete cascade,
    kind text not null,
    status text,                 -- the worst since it was raised; null once it is cleared
    told_at timestamptz not null,
    is_relapse boolean not null,
    calm_since timestamptz,
    primary key (job_id, kind)
);

-- Messages that are still to be sent, one row for each of the job's URLs.
create table notices (
    id bigint primary key generated always as identity,
    job_id integer not null references jobs on delete cascade,
    place integer not null,      -- in notify.urls
    message json not null,
    tries integer not null default 0,
    due timestamptz not null default now(),
    created_at timestamptz not null default now()
);
create index on notices (job_id, place, id);

-- Delivered files that the receiver is expected to take.
create table pickups (
    file text primary key,
    job_id integer not null references jobs on delete cascade,
    profile_id integer not null references profiles on delete cascade,
    run_id text not null,
    delivered_at timestamptz not null default now(),
    due timestamptz not null,
    is_told boolean not null default false
);
create index on pickups (due);
