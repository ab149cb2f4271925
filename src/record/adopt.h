/*
 * adopt.h
 *		Lets a new recording go on from the spans that a dropped one has left.
 */
#ifndef WINDOWING_RECORD_ADOPT_H
#define WINDOWING_RECORD_ADOPT_H

#include "record/spans_query.h"

extern void adopt_fit_query(Oid table, SpansQuery *query);
extern void adopt_check_spans(const SpanTable *spans);

#endif /* WINDOWING_RECORD_ADOPT_H */
