/*
 * retain.h
 *		Deleting old results, changes and late rows.
 */
#ifndef WINDOWING_RETAIN_H
#define WINDOWING_RETAIN_H

#include "stream/step/step.h"

/*
 * Sealed windows that end before the time that this returns may have been deleted. TIME_MIN
 * without "retain". "watermark" is the one that governs their key. Call it under the stream's
 * settings.
 */
extern int64 retain_cutoff(const Stream *stream, const Definition *definition, int64 watermark);
extern bool retain_has_expired(const Step *step, const Watermark *watermark, int64 end);

extern void retain_create_index(const Stream *stream, const Definition *definition);
extern void retain_results(Step *step, bool cascades_follow);
extern TimestampTz retain_logs(const Stream *stream, bool trims_late);

#endif /* WINDOWING_RETAIN_H */
