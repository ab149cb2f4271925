/*
 * database_settings.h
 *		Noticing that ALTER DATABASE or ALTER ROLE has changed a worker's settings.
 */
#ifndef WINDOWING_DATABASE_SETTINGS_H
#define WINDOWING_DATABASE_SETTINGS_H

extern bool database_settings_have_changed(void);

#endif /* WINDOWING_DATABASE_SETTINGS_H */
