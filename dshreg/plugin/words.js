// Splits a typed line into arguments. Quotes group words; nothing is expanded.

import { UserError } from './call.js'

const PIECE = /"((?:\\[\s\S]|[^"\\])*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’|\\(["'\s])|(\s+)|([\s\S])/gu

export function splitWords(line) {
  const words = []
  let word = null
  for (const [, double, single, curly, curlySingle, escaped, space, plain] of `${line} `.matchAll(PIECE)) {
    if (plain && `"'“‘`.includes(plain)) {
      throw new UserError(`a ${plain} is not closed; close it, or put the text in other quotes`)
    }
    if (space && word !== null) words.push(word)
    const text = double?.replace(/\\(["\\])/g, '$1') ?? single ?? curly ?? curlySingle ?? escaped ?? plain
    word = space ? null : (word ?? '') + text
  }
  return word === null ? words : [...words, word]
}
