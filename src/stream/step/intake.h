/*
 * intake.h
 *		Takes source rows through a stream's FROM and WHERE, and into the engine's store.
 */
#ifndef WINDOWING_INTAKE_H
#define WINDOWING_INTAKE_H

#include "stream/capture/inbox.h"
#include "stream/step/admit.h"

typedef struct Intake Intake;

extern Intake *intake_create(Step *step, RowJudge *judge, TupleDesc extra_columns);
extern Admission *intake_admission(Intake *intake);
extern void intake_check(Intake *intake);
extern void intake_join_under(Intake *intake, Snapshot lookups);
extern void intake_add_row(Intake *intake, Key row);
extern void intake_flush(Intake *intake);
extern Batch *intake_lend_batch(Intake *intake);
extern int64 intake_take_back_batch(Intake *intake);

/* These read under the active snapshot, and return how many rows they read. */
extern int64 intake_read_groups(Intake *intake, Inbox *inbox, GroupFilter filter, void *context);
extern int64 intake_read_query(Intake *intake, const char *from);
extern int64 intake_read_where(Intake *intake, const char *from, List *conditions);

#endif /* WINDOWING_INTAKE_H */
