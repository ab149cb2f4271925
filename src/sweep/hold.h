/*
 * hold.h
 *		open_after and close_after for the timeline of a roll-up.
 */
#ifndef WINDOWING_HOLD_H
#define WINDOWING_HOLD_H

/* Goes up whenever held() was shown too little of the past. See run.c. */
extern uint64 hold_misses;

#endif /* WINDOWING_HOLD_H */
