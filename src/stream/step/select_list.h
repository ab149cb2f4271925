/*
 * select_list.h
 *		A window's row in the result: its aggregates, through HAVING and the select list.
 */
#ifndef WINDOWING_SELECT_LIST_H
#define WINDOWING_SELECT_LIST_H

#include "executor/tuptable.h"

#include "stream/step/step.h"

typedef struct SelectList SelectList;

extern SelectList *select_list_create(Step *step);
extern void select_list_plan(SelectList *select_list);
extern TupleTableSlot *select_list_compute(SelectList *select_list, const Visit *visit,
										   const char **error);
extern void select_list_report(SelectList *select_list, const Visit *visit, const char *error);
extern void select_list_end(SelectList *select_list);

#endif /* WINDOWING_SELECT_LIST_H */
