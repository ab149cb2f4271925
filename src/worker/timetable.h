/*
 * timetable.h
 *		What is due in each database, and when it is tried again.
 */
#ifndef WINDOWING_TIMETABLE_H
#define WINDOWING_TIMETABLE_H

#include "worker/job.h"
#include "worker/shared.h"

/* A database that has streams, or is due to be searched for some. */
typedef struct Demand
{
	Oid database;
	bool has_streams;
	Instant since; /* when it began, or will begin, to wait for a worker */
} Demand;

/* The lock covers the workers' slots too. Everything below needs it. */
extern void timetable_lock(void);
extern void timetable_unlock(void);

/* For the launcher. */
extern void timetable_set_databases(const Oid *sorted, int count, Instant now);
extern void timetable_relist_all(Instant now);
extern void timetable_note_change(Oid database, Oid stream, Instant now);
extern List *timetable_demands(Instant now);
extern void timetable_end_turn(const WorkerSlot *slot, Instant now);

/* For a worker. */
extern bool timetable_has_work(Oid database, Instant now);
extern bool timetable_claim(const WorkerSlot *slot, Instant now, Job *job, Instant *next_due);
extern void timetable_finish(const WorkerSlot *slot, Instant now, const Job *job);

#endif /* WINDOWING_TIMETABLE_H */
