/*
 * output.h
 *		A window's row in the result: its aggregates, through HAVING and the select list.
 */
#ifndef WINDOWING_OUTPUT_H
#define WINDOWING_OUTPUT_H

#include "executor/tuptable.h"

#include "stream/pass/pass.h"

typedef struct Output Output;

extern Output *output_create(Pass *pass);
extern void output_plan(Output *output);
extern TupleTableSlot *output_compute(Output *output, const Visit *visit, const char **error);
extern char *output_describe(Output *output, const Visit *visit);
extern void output_end(Output *output);

#endif /* WINDOWING_OUTPUT_H */
