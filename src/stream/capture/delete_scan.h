/*
 * delete_scan.h
 *		Captures the rows of a plain DELETE from the scan that has found them.
 */
#ifndef WINDOWING_DELETE_SCAN_H
#define WINDOWING_DELETE_SCAN_H

#include "executor/execdesc.h"

extern void delete_scan_take_over(QueryDesc *query);

#endif /* WINDOWING_DELETE_SCAN_H */
