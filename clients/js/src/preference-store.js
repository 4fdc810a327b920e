// One recipient's preferences in one tenant: the stored ones, plus the updates that are not saved yet.

const PATH = "/preferences";

const toggleName = (names = [], name, isIncluded) => names.filter((otherName) => otherName !== name).concat(name && isIncluded ? name : []);

// The fields that mute or unmute one category or type, on one channel or on all.
export function getMuteFields(preferences, { category, type, channel }, muted) {
  const { mutedCategories, mutedTypes } = (channel ? preferences.channels[channel] : preferences) ?? {};
  const fields = { mutedCategories: toggleName(mutedCategories, category, muted), mutedTypes: toggleName(mutedTypes, type, muted) };
  return channel ? { channels: { [channel]: fields } } : fields;
}

// Predicts the response to a PUT of `fields`.
function applyFields(preferences, fields) {
  const channels = { ...preferences.channels };
  for (const name in fields.channels) channels[name] = { ...channels[name], ...fields.channels[name] };
  const result = { ...preferences, ...fields, channels };
  const updateOption = (option, { category, type }) => {
    const isMuted = (mutes, { inherited }) => option.mutable && !!(inherited || mutes.mutedCategories.includes(category) || mutes.mutedTypes.includes(type));
    const entries = Object.entries(option.channels).map(([name, entry]) => [name, { ...entry, muted: isMuted(channels[name], entry) }]);
    return { ...option, muted: isMuted(result, option), channels: Object.fromEntries(entries) };
  };
  result.categories = preferences.categories.map((option) => ({
    ...updateOption(option, option),
    types: option.types.map((typeOption) => updateOption(typeOption, { category: option.category, type: typeOption.type })),
  }));
  return result;
}

export class PreferenceStore {
  #request;
  #onChange;
  #stored = null;
  // Functions from the preferences to the fields that they change, oldest first.
  #pendingUpdates = [];
  #queue = Promise.resolve();

  constructor(session, tenant, onChange) {
    const { generation } = session;
    this.#request = async (parameters) => {
      session.assertGeneration(generation);
      return session.request(PATH, { ...parameters, query: { tenant } });
    };
    this.#onChange = onChange;
  }

  load = () =>
    this.#enqueue(async () => {
      this.#stored = await this.#request();
      this.#publish();
    });

  // Applies `getFields` at once, and reverts it if the request fails.
  update(getFields) {
    this.#pendingUpdates.push(getFields);
    this.#publish();
    return this.#enqueue(async () => {
      try {
        // PUT replaces both lists of mutes, which another tab may have changed.
        const stored = await this.#request();
        const body = { mutedCategories: stored.mutedCategories, mutedTypes: stored.mutedTypes, ...getFields(stored) };
        this.#stored = await this.#request({ method: "PUT", body });
      } finally {
        this.#pendingUpdates.shift();
        this.#publish();
      }
    });
  }

  // One request at a time, so that an older response never replaces a newer one.
  #enqueue(task) {
    return (this.#queue = this.#queue.then(task, task));
  }

  #publish() {
    this.#onChange(this.#stored && this.#pendingUpdates.reduce((result, getFields) => applyFields(result, getFields(result)), this.#stored));
  }
}
