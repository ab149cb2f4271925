/*
 * guard.h
 *		Running work whose data errors are to be survived.
 */
#ifndef WINDOWING_GUARD_H
#define WINDOWING_GUARD_H

extern ErrorData *guard_catch(void (*work)(void *argument), void *argument);
extern ErrorData *guard_look(void (*work)(void *argument), void *argument);
extern ErrorData *guard_try(void (*work)(void *argument), void *argument);
extern char *guard_run(void (*work)(void *argument), void *argument);

#endif /* WINDOWING_GUARD_H */
