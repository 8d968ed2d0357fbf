//! MPI's posted and unexpected message queues.
