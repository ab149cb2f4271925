/*
 * settle.h
 *		Works out is_active for the spans of a watched recording.
 */
#ifndef WINDOWING_SETTLE_H
#define WINDOWING_SETTLE_H

extern void settle_init(void);

#endif /* WINDOWING_SETTLE_H */
