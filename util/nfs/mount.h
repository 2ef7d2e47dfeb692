/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The MOUNT protocol, version 3, which runs over TCP. */
#ifndef UTIL_NFS_MOUNT_H
#define UTIL_NFS_MOUNT_H

#include "nfs/nfs3.h"

#define ABOVE_EXPORTS 1

/*
 * Finds the longest export that holds @path, which is absolute and plain. Gives
 * its handle, and how many bytes of @path name it. If @may_be_above, it returns
 * ABOVE_EXPORTS for a folder that is in no export but on the way to one.
 */
int mount_export(const struct nfs *nfs, const char *path, bool may_be_above,
		 struct nfs_handle *root, size_t *export_len);

#endif
