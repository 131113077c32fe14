/* CAP_SYS_ADMIN is nearly root, and only some systems want it for probes. */
#pragma once

/* Gives it up for good if this system does not. Due before any thread is started. */
void privilege_drop_admin(void);
