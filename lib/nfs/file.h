/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * An NFS file behind a handle.
 *
 * An unstable write counts only if it and the COMMIT after it carry one
 * verifier: the server changes that whenever it may have lost some.
 */
#ifndef LIB_NFS_FILE_H
#define LIB_NFS_FILE_H

#include "lib/nfs/nfs.h"

/* As rdmastor_open(). The handle gets a connection of its own. */
int file_open_url(const struct nfs_url *url, int flags, mode_t mode,
		  struct rdmastor **handle);

#endif
