/*
 * notify.h
 *		Tells listeners that a pass has written results.
 */
#ifndef WINDOWING_NOTIFY_H
#define WINDOWING_NOTIFY_H

extern void notify_results(const char *stream);

#endif /* WINDOWING_NOTIFY_H */
