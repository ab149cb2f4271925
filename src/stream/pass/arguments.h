/*
 * arguments.h
 *		The arguments that verify, repair, reset and forget share.
 */
#ifndef WINDOWING_ARGUMENTS_H
#define WINDOWING_ARGUMENTS_H

#include "fmgr.h"

#include "engine/key.h"
#include "stream/catalog/catalog.h"

/* Values for some of a stream's keys. Both are in the order of its keys. */
typedef struct KeyArgument
{
	Key key;
	bool is_named[INDEX_MAX_KEYS];
} KeyArgument;

extern int64 since_argument(const Stream *stream, FunctionCallInfo fcinfo, const char *call);
extern Span span_arguments(const Stream *stream, FunctionCallInfo fcinfo, const char *call);
extern KeyArgument *key_argument(const Stream *stream, NullableDatum object);

#endif /* WINDOWING_ARGUMENTS_H */
