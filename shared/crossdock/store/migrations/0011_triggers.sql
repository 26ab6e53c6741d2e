-- Triggers without a correlationId that have started a run, until the broker has taken their ack.
create table unacked_triggers (
    run_id text primary key references runs on delete cascade,
    fingerprint bigint not null,
    deliveries integer not null,  -- how often the broker had delivered it before
    delivery_id text not null,    -- the id that was made up for its latest delivery
    at timestamptz not null default now()
);
