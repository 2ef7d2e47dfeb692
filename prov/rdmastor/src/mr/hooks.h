/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The monitor's hooks on calls that raise no userfaultfd event. */
#ifndef RS_MR_HOOKS_H
#define RS_MR_HOOKS_H

#include <stdbool.h>

/*
 * Hooks every loaded object. It may wait for another thread's dlopen(), so the
 * caller holds no lock. Fails, and tells the user, if that cannot be done.
 */
bool rs_hooks_install(void);

/*
 * Returns whether all that the hooks should have seen has been reported, and
 * installs them again if need be. The caller may hold a domain's locks.
 */
bool rs_hooks_check(void);

/*
 * The same, for a cache hit. Only guard regions (Linux 6.13) let one unhooked
 * call fool a hit, so without them the check is left to misses and to
 * rs_monitor_tidy().
 */
bool rs_hooks_check_for_hit(void);

#endif
