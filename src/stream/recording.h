/*
 * recording.h
 *		What a stream must know of the recording that it may be.
 */
#ifndef WINDOWING_RECORDING_H
#define WINDOWING_RECORDING_H

extern void recording_drop_function(Oid view);

#endif /* WINDOWING_RECORDING_H */
