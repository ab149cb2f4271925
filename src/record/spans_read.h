/*
 * spans_read.h
 *		Takes the stored query of a recording's spans apart again.
 */
#ifndef WINDOWING_SPANS_READ_H
#define WINDOWING_SPANS_READ_H

#include "record/spans_query.h"

extern List *spans_read(SpansQuery *query, const Stream *stream, const SpanTable *spans);

#endif /* WINDOWING_SPANS_READ_H */
