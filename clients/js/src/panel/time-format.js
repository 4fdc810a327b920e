// Localized timestamps and snooze options, formatted by Intl.

const MINUTE_MS = 60000;
const UNIT_MS = { day: 1440 * MINUTE_MS, hour: 60 * MINUTE_MS, minute: MINUTE_MS };

// In local calendar days. Rounded, because a day with a daylight-saving change is not 24 hours long.
const countDaysSince = (time) => Math.round((new Date().setHours(0, 0, 0, 0) - new Date(time).setHours(0, 0, 0, 0)) / UNIT_MS.day);

export function createTimeFormatter(locale) {
  const relativeFormat = new Intl.RelativeTimeFormat(locale, { numeric: "auto" });
  const dateFormat = new Intl.DateTimeFormat(locale, { dateStyle: "medium" });
  const fullFormat = new Intl.DateTimeFormat(locale, { dateStyle: "full", timeStyle: "short" });
  const weekdayFormat = new Intl.DateTimeFormat(locale, { weekday: "long" });
  const timeFormat = new Intl.DateTimeFormat(locale, { timeStyle: "short" });
  const upcomingFormat = new Intl.DateTimeFormat(locale, { weekday: "short", month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });
  const getMorningAfter = (dayCount) => {
    const time = new Date();
    time.setDate(time.getDate() + dayCount);
    time.setHours(9, 0, 0, 0);
    return time;
  };
  return {
    locale,
    formatUpcoming: (time) => (countDaysSince(time) ? upcomingFormat : timeFormat).format(new Date(time)),
    formatDay(time) {
      const dayCount = Math.max(0, countDaysSince(time));
      if (dayCount < 2) return relativeFormat.format(-dayCount, "day");
      return (dayCount < 7 ? weekdayFormat : dateFormat).format(new Date(time));
    },
    formatFull: (time) => fullFormat.format(new Date(time)),
    formatRelative(time) {
      const age = Date.now() - new Date(time);
      if (age >= 7 * UNIT_MS.day) return dateFormat.format(new Date(time));
      const unit = Object.keys(UNIT_MS).find((name) => age >= UNIT_MS[name]);
      // "Yesterday" would be wrong for much of the second day, so that day is shown in hours.
      if (unit === "day" && age < 2 * UNIT_MS.day) return relativeFormat.format(-Math.floor(age / UNIT_MS.hour), "hour");
      return unit ? relativeFormat.format(-Math.floor(age / UNIT_MS[unit]), unit) : relativeFormat.format(0, "second");
    },
    getSnoozeOptions: () => [
      [relativeFormat.format(1, "hour"), new Date(Date.now() + UNIT_MS.hour)],
      [relativeFormat.format(1, "day"), getMorningAfter(1)],
      // The next Monday. On a Sunday that is tomorrow, so it is the Monday after.
      [relativeFormat.format(1, "week"), getMorningAfter(8 - new Date().getDay())],
    ],
  };
}
