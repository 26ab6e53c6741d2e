-- How often in a row the sweep has had to send a step's work again, and when it last did.
alter table steps add resumes integer not null default 0, add resumed_at timestamptz;

create index on audit (at);
