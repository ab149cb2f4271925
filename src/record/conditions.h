/*
 * conditions.h
 *		The arguments that say when a recording's key is active.
 */
#ifndef WINDOWING_CONDITIONS_H
#define WINDOWING_CONDITIONS_H

#include "fmgr.h"

#include "rollup/level.h"

/* record() and alter_recording() have the first by itself, and the others side by side in this order. */
typedef enum ConditionArgument
{
	CONDITION_ACTIVE_WHEN,
	CONDITION_SILENT_AFTER,
	CONDITION_WHEN_SILENT,
	CONDITION_INACTIVE_WHEN,
	CONDITION_RETIRED_WHEN,
	CONDITION_OPEN_AFTER,
	CONDITION_CLOSE_AFTER,
	CONDITION_COUNT
} ConditionArgument;

extern const char *const condition_names[CONDITION_COUNT];

extern void conditions_init(void);
extern void conditions_set(Level *level, ConditionArgument argument, NullableDatum value);
extern void conditions_read(Level *level, FunctionCallInfo fcinfo, int active_when, int others);
extern ConditionArgument conditions_find(const char *name);
extern void conditions_compare(const Level *a, const Level *b, bool *differs);
extern bool conditions_need_watching(const Level *level);
extern void conditions_check(Level *level);
extern char *conditions_parse(const char *text, ConditionArgument argument, const char *from);
extern void conditions_check_silence(const Level *level, bool is_cascade);

#endif /* WINDOWING_CONDITIONS_H */
