import { flagOf } from '../../rules/flags.js';
import { InputError, messageOf } from '../../util/errors.js';
import { validate } from '../../util/input/validate.js';
import { type Answers, FIRST_QUESTIONS, laterQuestions, type Question } from './answers.js';
import { INIT_FLAGS } from './flags.js';

export type Given = Partial<Record<keyof typeof INIT_FLAGS, string>>;
/** Shows a prompt and gives the line that was typed. */
export type Ask = (prompt: string) => Promise<string>;

/** Takes each answer from its flag, else from `ask` where there is one, else from its default. */
export async function interview(given: Given, options: { ask?: Ask; installation?: string } = {}): Promise<Answers> {
  const flags = new Map(Object.entries(given));
  const answers = Object.fromEntries(Object.keys(INIT_FLAGS).map((key) => [key, ''])) as Answers;
  const answerAll = async (questions: Record<string, Question>): Promise<void> => {
    const missing = Object.entries(questions).filter(
      ([key, { fallback }]) => (flags.get(key) ?? fallback) === undefined,
    );
    if (!options.ask && missing.length > 0) {
      const needs = missing.map(([key, { text }]) => `${flagOf(key)} is missing: ${lowerFirst(text)}`);
      throw new InputError(`init: ${needs.join('; ')}; give it, or run init on a terminal to be asked`);
    }
    for (const [key, question] of Object.entries(questions)) {
      const flag = flags.get(key);
      if (flag !== undefined) answers[key] = checked(flag, question, flagOf(key));
    }
    for (const [key, question] of Object.entries(questions)) {
      if (flags.get(key) !== undefined) continue;
      answers[key] = options.ask && !question.rare ? await askFor(question, options.ask) : (question.fallback ?? '');
    }
  };
  await answerAll(FIRST_QUESTIONS);
  const later = laterQuestions(answers, options.installation);
  const stray = [...flags.keys()].find((key) => !(key in FIRST_QUESTIONS) && !(key in later));
  if (stray)
    throw new InputError(
      `init: ${flagOf(stray)} has no use with ${answers.provisioner} on ${answers.cloud}; remove it`,
    );
  await answerAll(later);
  return answers;
}

async function askFor(question: Question, ask: Ask): Promise<string> {
  const { text, fallback } = question;
  const prompt = `${text}${fallback === undefined ? '' : ` [${fallback || 'none'}]`}: `;
  for (let complaint = ''; ;) {
    const typed = (await ask(complaint + prompt)).trim() || (fallback ?? '');
    try {
      return checked(typed, question, 'That');
    } catch (error) {
      complaint = `${messageOf(error)}\n`;
    }
  }
}

function checked(answer: string, { schema, fallback }: Question, name: string): string {
  if (answer !== '' || fallback !== '') validate(schema, answer, { path: [name] });
  return answer;
}

function lowerFirst(text: string): string {
  return text.charAt(0).toLowerCase() + text.slice(1);
}
