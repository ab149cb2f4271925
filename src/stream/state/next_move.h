/*
 * next_move.h
 *		When a stream's watermarks may next move, if no row comes.
 */
#ifndef WINDOWING_NEXT_MOVE_H
#define WINDOWING_NEXT_MOVE_H

#include "stream/definition/definition.h"

extern TimestampTz watermarks_next_move(const Stream *stream, const Definition *definition,
										TimestampTz judged_at);

#endif /* WINDOWING_NEXT_MOVE_H */
