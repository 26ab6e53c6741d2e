-- The server's regular expressions and two foreign keys cost more than the rest of filing a dead letter.
alter table dead_letters
    alter cause drop expression,
    drop constraint dead_letters_job_id_fkey,
    drop constraint dead_letters_lane_id_fkey;

create function delete_letters() returns trigger language plpgsql set search_path from current as $$
begin
    delete from dead_letters where job_id = old.id;
    return null;
end $$;

create trigger letters after delete on jobs for each row execute function delete_letters();
