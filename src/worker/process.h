/*
 * process.h
 *		What the launcher and the workers have in common.
 */
#ifndef WINDOWING_PROCESS_H
#define WINDOWING_PROCESS_H

#include "catalog/pg_database.h"
#include "postmaster/bgworker.h"

#include "worker/shared.h"

extern PGDLLEXPORT void windowing_launcher_main(Datum argument);
extern PGDLLEXPORT void windowing_worker_main(Datum slot_number);

extern BackgroundWorker process_describe_launcher(void);
extern BackgroundWorker process_describe_worker(const WorkerSlot *slot);
extern bool process_may_serve(Form_pg_database database);

extern void process_connect(Oid database);
extern Instant process_now(void);
extern void process_sleep_until(Instant until);

#endif /* WINDOWING_PROCESS_H */
