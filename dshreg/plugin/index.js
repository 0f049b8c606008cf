// `/regress` reads the conversation and calls `dshreg`, which does all the work.

import { resolve } from 'node:path'
import { call, shown, UserError } from './call.js'
import { readSettings } from './settings.js'
import { splitWords } from './words.js'

export const name = 'dshreg'
export const inject = ['commands']

const HELP = `Correct the agent, then type /regress capture, and you have a regression test.

/regress capture [ID]      make a case of your last two messages (task, correction)
/regress run [CASE]...     run cases; --profile P runs them under another profile
/regress report [CASE]...  compare the latest run of each label
/regress cause [CASE]      find the setting to blame: --between A B, or --spec FILE
/regress doit [TARGET]...  run doit with dshreg's tasks

Flags go to dshreg as they are; /regress run --help lists those of run.`

const VERBS = ['capture', 'run', 'report', 'cause', 'doit']

export function apply(ctx, config) {
  const unloaded = new AbortController()
  ctx.effect(() => () => unloaded.abort())
  ctx.effect(() =>
    ctx.commands.register({
      name: 'regress',
      description: 'Turn a correction into a regression test, and run it',
      input: { hint: `${VERBS.join(' | ')} | help` },
      async handler({ agent, rawInput, signal }) {
        try {
          return await regress(rawInput, agent.session, config, AbortSignal.any([signal, unloaded.signal]))
        } catch (error) {
          if (error instanceof UserError) return shown('error', `error: ${error.message}`)
          throw error
        }
      },
    }),
  )
}

async function regress(line, session, config, signal) {
  const [verb = 'help', ...words] = splitWords(line)
  if (['help', '--help', '-h'].includes(verb)) return shown('success', HELP)
  if (!VERBS.includes(verb)) {
    throw new UserError(`unknown command '${verb}'; choose from ${VERBS.join(', ')}, help`)
  }
  const settings = readSettings(config)
  // Under `dsh web`, process.cwd() is the server's folder, not the conversation's.
  const cwd = session.header.cwd ?? process.cwd()
  const env = { ...process.env, PWD: cwd }
  if (settings.casesDir) env.DSHREG_CASES = resolve(cwd, settings.casesDir)
  if (settings.runsDir) env.DSHREG_RUNS = resolve(cwd, settings.runsDir)

  // Ours come first, so that the same flag from the user wins.
  const trials = ['--trials', String(settings.defaultTrials)]
  const ours = { capture: ['--conversation', '-', ...trials], cause: trials }[verb] ?? []
  const input = verb === 'capture' ? JSON.stringify(conversation(session)) : ''
  return call(settings.command, [verb, ...ours, ...words], { cwd, env, input, signal })
}

function conversation(session) {
  const events = session.snapshotEvents?.() ?? session.events // rc.8 has only `events`
  const typed = events.filter((event) => event.type === 'user/message' && event.data.source?.kind === 'user')
  const [task, correction] = typed.slice(-2)
  return {
    task: textOf(task),
    correction: textOf(correction),
    session_id: session.id,
    turn_id: (correction ?? task)?.data.id,
    task_time: task && task.time / 1000,
  }
}

function textOf(event) {
  const parts = event?.data.content.filter((part) => part.type === 'text') ?? []
  return parts.map((part) => part.text).join('\n')
}
