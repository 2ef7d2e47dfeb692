/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * The settings of verbs and ofi_rxm, which job scripts still have. Those with a
 * counterpart replace its default. None can make a load fail.
 */
#ifndef RS_BASE_MIGRATE_H
#define RS_BASE_MIGRATE_H

#include "base/options.h"

/* The results may be beyond the settings' ranges. */
void rs_migrate_settings(struct rs_options *options);
struct rs_selection rs_migrate_selection(void);
/* FI_UNIVERSE_SIZE, or zero. To ofi_rxm it is an estimate, and no limit. */
unsigned int rs_migrate_peers(void);

/* Logs those that have no effect: once, and in a job only at its first rank. */
void rs_migrate_name_ignored(void);

#endif
