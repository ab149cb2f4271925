/*
 * options.h
 *		A stream's options.
 */
#ifndef WINDOWING_OPTIONS_H
#define WINDOWING_OPTIONS_H

#include "nodes/pg_list.h"

#include "window/timetype.h"

/* In the order of create_stream's arguments. alter_stream takes those before OPTION_SINCE. */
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
	OPTION_PURGE_AFTER,
	OPTION_MAX_PAST,
	OPTION_LEDGER,
	OPTION_SINCE, /* a bigint: one of the stream's own times */
	OPTION_ADOPT,
	OPTION_COUNT
} Option;

/* if_not_exists and disable stand between the options of version 0.1.0 and the later ones. */
#define FIRST_OPTION_ARGUMENT 2
#define ARGUMENT_AMONG_OPTIONS (FIRST_OPTION_ARGUMENT + OPTION_PURGE_AFTER)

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

static inline bool
option_is_true(const Options *options, Option option)
{
	return DatumGetBool(options->values[option].value);
}

/* The time from which the stream reads its source, or TIME_MIN. */
static inline int64
option_since(const Options *options)
{
	return option_given(options, OPTION_SINCE) ? DatumGetInt64(options->values[OPTION_SINCE].value)
											   : TIME_MIN;
}

/* An option's place among the arguments of create_stream and alter_stream. */
static inline int
option_argument(Option option)
{
	return FIRST_OPTION_ARGUMENT + (int) option + (option >= OPTION_PURGE_AFTER);
}

#endif /* WINDOWING_OPTIONS_H */
