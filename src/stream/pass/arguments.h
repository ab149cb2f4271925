/*
 * arguments.h
 *		The arguments that verify and repair share.
 */
#ifndef WINDOWING_ARGUMENTS_H
#define WINDOWING_ARGUMENTS_H

#include "fmgr.h"

#include "stream/catalog/catalog.h"

extern Span span_arguments(const Stream *stream, FunctionCallInfo fcinfo, const char *call);

#endif /* WINDOWING_ARGUMENTS_H */
