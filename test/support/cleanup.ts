/** What to undo once the running test, or its file, has ended. A shared module's own hooks would serve only one file. */
export const afterTest: (() => unknown)[] = [];
export const afterFile: (() => unknown)[] = [];
