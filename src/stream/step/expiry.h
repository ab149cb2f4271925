/*
 * expiry.h
 *		Which times are too old to retain.
 */
#ifndef WINDOWING_EXPIRY_H
#define WINDOWING_EXPIRY_H

#include "stream/step/step.h"

/*
 * Sealed windows that end before the time that this returns may have been deleted. TIME_MIN
 * without "retain". "watermark" is the one that governs their key. Call it under the stream's
 * settings.
 */
extern int64 retain_cutoff(const Stream *stream, const Definition *definition, int64 watermark);
extern bool retain_has_expired(const Step *step, const Watermark *watermark, int64 end);
extern int64 retain_cutoff_in(const Stream *stream, Timing timing, const TimeUnits *units,
							  int64 watermark);
extern TimestampTz retain_moment_before(const Options *options, Option option, TimestampTz moment,
										PGFunction subtract);

#endif /* WINDOWING_EXPIRY_H */
