/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The monitor's second source: hooks on the calls that raise no event. */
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
 * The same, where the kernel has guard regions. Elsewhere no one unhooked call
 * can fool a hit, so the check is left to misses and to the service thread.
 */
bool rs_hooks_check_for_hit(void);

#endif
