/*
 * delete_header.h
 *		What a pass must know of a DELETE, beside its rows.
 */
#ifndef WINDOWING_DELETE_HEADER_H
#define WINDOWING_DELETE_HEADER_H

#include "stream/capture/row_group.h"

extern void delete_header_init(void);
extern GroupHeader delete_header_make(void);

#endif /* WINDOWING_DELETE_HEADER_H */
