/** A submit handler that gets the form's fields, trimmed, in place of a page load. */
export function submitted(handle: (fields: Record<string, string>) => void) {
  return (event: SubmitEvent) => {
    event.preventDefault();
    const fields = [...new FormData(event.target as HTMLFormElement)];
    handle(Object.fromEntries(fields.map(([name, value]) => [name, (value as string).trim()])));
  };
}
