-- A restored store does not know what was delivered after its backup. It can tell that it was restored, because it
-- is in another cluster, table or private server's folder than before, or on another timeline.
create table store_identity (
    place text not null,
    timeline text,
    is_synchronous boolean not null  -- whether commits waited for a standby
);

alter table jobs add restored_at timestamptz;         -- until a user accepts the restore
alter table lanes add hashes_are_stale boolean not null default false;

create function notice_restore() returns void language plpgsql set search_path from current as $$
declare
    was store_identity;
    here store_identity;
begin
    here.place := concat_ws(' ', (select system_identifier from pg_control_system()), 'store_identity'::regclass::oid,
                            substring(current_setting('cluster_name') from '^crossdock-\w+-(\w+)$'));
    here.is_synchronous := current_setting('synchronous_standby_names') <> ''
                           and current_setting('synchronous_commit') not in ('off', 'local');
    begin
        here.timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    exception when others then  -- A service that keeps its log in its own way, such as Aurora, does not tell.
    end;
    if exists (select from store_identity it where it is not distinct from here) then
        return;
    end if;
    lock table store_identity in exclusive mode;
    delete from store_identity returning * into was;
    insert into store_identity values (here.*);
    -- A standby that was promoted had been running before the last commit that it got. A recovered backup had not.
    if was.place <> here.place or (was.timeline <> here.timeline and not (
            was.is_synchronous and coalesce(pg_postmaster_start_time() < pg_last_xact_replay_timestamp(), false))) then
        update jobs set restored_at = now();
        update lanes set hashes_are_stale = true;
    end if;
end $$;

select notice_restore();
