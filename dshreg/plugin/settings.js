// The settings of the row `dshreg`. They are read at each command, so that a mistake is shown to the user.

import { readFileSync } from 'node:fs'
import { homedir } from 'node:os'
import { UserError } from './call.js'

const PATHS = ['casesDir', 'runsDir', 'dshregPath']

export function readSettings(config) {
  const { defaultTrials = 3, ...rest } = config ?? {}
  if (!/^[1-9]\d*$/.test(defaultTrials)) {
    throw new UserError(`the setting defaultTrials is '${defaultTrials}'; give a whole number from 1`)
  }
  const paths = Object.fromEntries(Object.entries(rest).map(([name, value]) => [name, pathOf(name, value)]))
  return { ...paths, defaultTrials, command: paths.dshregPath ? [paths.dshregPath] : installedCommand() }
}

function pathOf(name, value) {
  if (!PATHS.includes(name)) {
    throw new UserError(`unknown setting '${name}'; choose from ${PATHS.join(', ')}, defaultTrials`)
  }
  if (typeof value !== 'string') throw new UserError(`the setting ${name} is not a path; put it in quotes`)
  return value.replace(/^~(?=\/|$)/, () => homedir())
}

// `dshreg plugin install` writes this file. It is no setting, because a patch replaces all settings at once.
function installedCommand() {
  try {
    return JSON.parse(readFileSync(new URL('command.json', import.meta.url), 'utf8'))
  } catch {
    return ['dshreg']
  }
}
