/*
 * managed.h
 *		Recognises tables whose rows another extension keeps elsewhere.
 */
#ifndef WINDOWING_MANAGED_H
#define WINDOWING_MANAGED_H

extern const char *managed_table_kind(Oid table);

#endif /* WINDOWING_MANAGED_H */
