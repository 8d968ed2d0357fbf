//! Starts a job, serves its ranks and sees it to its end.
