-- Apply a job's removeOnComplete or removeOnFail. $1 queue, $2 state, $3 when the job finished, $4 age, $5 count.
SELECT apply_retention($1, NULL, $2::text::job_state, $3, false, $4, $5)
