/*
 * options.h
 *		A stream's options.
 */
#ifndef WINDOWING_OPTIONS_H
#define WINDOWING_OPTIONS_H

#include "nodes/pg_list.h"

/* In the order of create_stream's arguments, and of the catalog's columns. */
typedef enum Option
{
	OPTION_WATERMARK_DELAY,
	OPTION_ALLOWED_LATENESS,
	OPTION_ON_LATE,
	OPTION_EMIT,
	OPTION_WATERMARK_BY,
	OPTION_IDLE_TIMEOUT,
	OPTION_MAX_FUTURE,
	OPTION_MAX_COMMIT_WAIT,
	OPTION_EVERY,
	OPTION_CHANGELOG,
	OPTION_RETAIN,
	OPTION_RETAIN_CHANGES,
	OPTION_RETAIN_LATE,
	OPTION_TIME_COLUMN,
	OPTION_TIME_UNIT,
	OPTION_COUNT
} Option;

typedef struct Options
{
	NullableDatum values[OPTION_COUNT];
} Options;

extern const char *option_name(Option option);
extern void option_set(Options *options, Option option, NullableDatum value);
extern int64 option_microseconds(const Options *options, Option option);
extern List *option_name_parts(const char *written);
extern bool option_differs(const Options *a, const Options *b, Option option);
extern bool option_is(const Options *options, Option option, const char *word);

static inline bool
option_given(const Options *options, Option option)
{
	return !options->values[option].isnull;
}

#endif /* WINDOWING_OPTIONS_H */
