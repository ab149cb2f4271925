/*
 * intake.h
 *		Takes source rows through a stream's FROM and WHERE, and into the engine's store.
 */
#ifndef WINDOWING_INTAKE_H
#define WINDOWING_INTAKE_H

#include "stream/pass/pass.h"

typedef struct Intake Intake;

extern Intake *intake_create(Pass *pass);
extern void intake_check(Intake *intake);
extern char *intake_source_rows(const Pass *pass);
extern Node *intake_fix_processing_time(const Pass *pass, Node *node);

/* These read under the active snapshot, and return how many rows they read. */
extern int64 intake_read_inbox(Intake *intake);
extern int64 intake_read_source(Intake *intake, List *conditions);
extern int64 intake_read_query(Intake *intake, const char *from, List *conditions);
extern void intake_read_waiting(Intake *intake);

#endif /* WINDOWING_INTAKE_H */
